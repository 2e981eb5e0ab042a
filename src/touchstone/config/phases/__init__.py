"""Reads and checks pipeline files, which describe the phases of the analyze stage."""
