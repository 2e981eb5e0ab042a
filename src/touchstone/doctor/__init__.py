"""Finds, before any money is spent, what would stop a run."""
