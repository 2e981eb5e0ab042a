"""Sends messages to people."""
