"""Runs a frozen plan: its packs, the ledger, and the merged rows."""
