"""Plans and pack manifests: checking them, and freezing a plan into a lock."""
