"""A repository's report, and the health, inbox and totals that are computed from it."""
