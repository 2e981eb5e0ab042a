"""The `touchstone fleet` commands."""
