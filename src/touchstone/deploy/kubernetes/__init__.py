"""Runs a fleet on Kubernetes."""
