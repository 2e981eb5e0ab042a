"""Runs Touchstone on GitHub Actions: one job for each credential, with encrypted bundles passed between them."""
