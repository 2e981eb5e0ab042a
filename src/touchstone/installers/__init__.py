"""Installs dependencies: one module or folder for each ecosystem."""
