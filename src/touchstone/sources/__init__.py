"""Adapters that give a loop reported problems to work on."""
