"""Delays the import of a module that is slow to load and seldom needed. Import it under `TYPE_CHECKING` too."""

from importlib import import_module


class LazyModule:
    """Unlike importlib's `LazyLoader`, it is safe in threads."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> object:
        return getattr(import_module(self._name), attribute)
