"""Versions of a loop's brief, and proposals to change it."""
