"""The hub's database. Times in it are seconds since 1970."""
