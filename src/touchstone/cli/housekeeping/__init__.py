"""The commands that tidy up after Touchstone."""
