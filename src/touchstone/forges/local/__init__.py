"""A bare git repository as the forge."""
