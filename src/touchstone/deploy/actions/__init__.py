"""GitHub Actions: one job for each credential, passing sealed bundles."""
