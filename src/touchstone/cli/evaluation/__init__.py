"""The commands under `touchstone eval`."""
