"""Reads from the forge what became of earlier pull requests."""
