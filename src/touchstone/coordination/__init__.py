"""Adapters that limit spending and keep two hosts from doing the same work."""
