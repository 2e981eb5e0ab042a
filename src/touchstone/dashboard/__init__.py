"""A read-only web page and Prometheus metrics, for a repository or a fleet."""
