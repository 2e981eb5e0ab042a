"""Gives a target the toolchains that its gates need."""

from touchstone.config.schema import Target
from touchstone.core.prepared import Tools
from touchstone.ports.installer import SourceFiles


def tools_for(target: Target, files: SourceFiles) -> Tools:
    """Those on PATH serve every target."""
    return Tools()
