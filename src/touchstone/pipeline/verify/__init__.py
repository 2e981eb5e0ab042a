"""The verify stage: the runner checks a patch on a fresh copy."""
