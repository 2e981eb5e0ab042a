"""A project's rules for agents."""
