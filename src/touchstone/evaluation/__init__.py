"""Evaluations: plans, runs, estimates, grades and bundles, and a benchmark from a repository's history."""
