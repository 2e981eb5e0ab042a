"""Times whole commands on fixtures of its own. Run it with `make benchmark`."""
