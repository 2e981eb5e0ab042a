"""Chooses the adapters for a repository, and connects them to the worker and the pipeline."""
