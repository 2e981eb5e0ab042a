"""Finds faults in a configuration, and writes their messages."""
