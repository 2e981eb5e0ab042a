"""Fingerprints a patch, to recognise the same change on another base."""
