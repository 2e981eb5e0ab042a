"""Reads and edits TOML files."""
