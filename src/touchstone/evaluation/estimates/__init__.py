"""Rates, means and their intervals, computed from a run's rows."""
