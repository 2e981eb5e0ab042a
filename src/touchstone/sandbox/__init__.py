"""Confinement for everything that is not the runner."""
