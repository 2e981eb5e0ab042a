"""Looks after our pull requests once they are open."""
