"""Reads older configuration formats."""
