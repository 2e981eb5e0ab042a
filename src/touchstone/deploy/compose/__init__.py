"""Runs a fleet under Docker Compose."""
