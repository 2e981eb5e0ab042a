"""Finds leads in the sandbox, and checks that a change has fixed its lead."""
