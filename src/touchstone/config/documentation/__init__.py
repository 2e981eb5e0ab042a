"""Generates the JSON Schema and the reference page from the schema."""
