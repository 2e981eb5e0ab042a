"""A local proxy between an agent CLI and the model API. It holds the key, so the agent never sees it."""
