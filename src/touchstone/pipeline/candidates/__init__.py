"""Candidates that a person looks at first: keeping, showing, publishing and moving them."""
