"""Installs from a lockfile."""

from touchstone.installers.locked import folder_of, installer

__all__ = ["folder_of", "installer"]
