"""Runs that stopped short of publishing, and what a person can do with them."""
