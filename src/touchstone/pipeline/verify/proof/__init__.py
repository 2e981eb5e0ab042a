"""Checks that a change's tests tell the old code from the new, and that the old tests still hold."""
