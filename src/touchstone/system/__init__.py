"""Processes, git, HTTP and files."""
