"""Reads which versions of its tools a repository declares."""
