"""Brings each member's repository in line with the project file."""
