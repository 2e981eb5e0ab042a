"""A member's side of the hub."""
