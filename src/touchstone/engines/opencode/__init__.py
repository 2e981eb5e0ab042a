"""OpenCode, driven through the Agent Client Protocol."""
