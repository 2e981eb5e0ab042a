"""A bundle as a PDF. Every figure in it is read from the bundle's files, and none is worked out here."""
