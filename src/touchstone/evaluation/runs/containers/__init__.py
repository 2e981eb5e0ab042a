"""Runs a pack in a container, and trusts nothing that it does."""
