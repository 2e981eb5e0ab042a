"""Writes a checkout's first configuration, for `touchstone init`."""
