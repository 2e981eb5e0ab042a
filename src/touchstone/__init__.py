"""Touchstone keeps a fleet of repositories in repair."""

__version__ = "0.1.0"
