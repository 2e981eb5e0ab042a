"""A repository's report, and the health, inbox and totals that are drawn from it."""
