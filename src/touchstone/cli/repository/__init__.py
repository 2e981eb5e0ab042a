"""Commands that run a repository's loops and act on the results."""
