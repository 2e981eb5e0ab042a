"""The built-in pack: real fixes from history, which each system tries to make again."""
