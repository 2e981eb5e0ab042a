"""Compares the systems that the built-in pack ran."""
