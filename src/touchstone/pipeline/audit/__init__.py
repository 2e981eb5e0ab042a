"""Chooses the files that an audit starts from, and works out which of them it read."""
