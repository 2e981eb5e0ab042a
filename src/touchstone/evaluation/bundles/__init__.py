"""Run folders, and the sealed bundles that are made of them."""
