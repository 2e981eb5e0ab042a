"""Score cards, and the grades that they give to a run's estimates."""
