"""A repository's conventions, as far as they need no I/O."""
