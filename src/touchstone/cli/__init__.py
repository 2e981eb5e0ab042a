"""The commands. Each parses its arguments, calls a lower layer, and prints the result."""
