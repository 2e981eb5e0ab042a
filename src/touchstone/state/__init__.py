"""What a repository's runner remembers."""
