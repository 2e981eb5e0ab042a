"""Leads from any command that writes SARIF."""
