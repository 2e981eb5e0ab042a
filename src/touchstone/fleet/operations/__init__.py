"""Reads and controls members' containers through Docker."""
