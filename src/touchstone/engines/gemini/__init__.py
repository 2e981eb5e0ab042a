"""Gemini CLI, driven through the Agent Client Protocol."""
