"""Finds an engine by name, loading only the adapter in use."""

import pkgutil
from collections.abc import Callable

from touchstone.config.schema import EngineSettings
from touchstone.ports.engine import Engine


def make_engine(settings: EngineSettings) -> Engine:
    """Fails at once when the engine's key or program is missing, before any money is spent."""
    adapter: Callable[[EngineSettings], Engine] = pkgutil.resolve_name(settings.spec.factory)
    return adapter(settings)
