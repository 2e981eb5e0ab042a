"""Where missing tools come from. Each source checks what it downloads against its index, and runs none of it."""
