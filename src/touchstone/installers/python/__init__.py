"""Installs Python projects with uv, whichever manager they use. Start at `install.py`."""

from touchstone.installers.python.install import PythonInstaller as installer
from touchstone.installers.python.project import folder_of

__all__ = ["folder_of", "installer"]
