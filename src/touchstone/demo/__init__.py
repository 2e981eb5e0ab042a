"""A small made-up fleet, taken through the real commands."""
