"""Stands between an agent CLI and its endpoint, so that the agent never holds the key."""
