"""Installs JavaScript packages with npm, pnpm, Yarn or Bun."""

from touchstone.installers.node.install import NodeInstaller as installer
from touchstone.installers.node.project import folder_of

__all__ = ["folder_of", "installer"]
