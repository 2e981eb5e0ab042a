"""Makes our commits and pull requests follow a repository's conventions."""
