"""Reads and edits the project file."""
