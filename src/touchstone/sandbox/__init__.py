"""Isolates the commands that Touchstone does not trust: agents, gates and installers."""
