"""The six stages, and the runner that takes a loop through them."""
