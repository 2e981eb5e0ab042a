"""Which open pull requests overlap, and an order to merge them."""
