"""The one issue in which a repository's maintainers see its set-up faults."""
