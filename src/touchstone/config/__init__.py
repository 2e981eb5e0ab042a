"""The configuration's schema and layers."""
