"""Finds faults in a configuration, and words them."""
