"""The container images of a fleet's members."""
