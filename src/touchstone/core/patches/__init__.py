"""Rules that judge the files in a patch: risk, line endings, leftover files and weakened tests."""
