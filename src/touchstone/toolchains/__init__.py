"""Finds the toolchains that a repository needs, and installs those that are missing."""
