"""Commands that deploy runners, and those that a deployment calls."""
