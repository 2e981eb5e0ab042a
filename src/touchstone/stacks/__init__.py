"""Finds a repository's targets, stacks and gates by reading its files. Nothing in it is ever run."""
