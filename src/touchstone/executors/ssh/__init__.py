"""Runs the untrusted stages on another machine, over SSH."""
