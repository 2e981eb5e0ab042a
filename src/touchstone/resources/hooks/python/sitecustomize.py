"""Loads into every Python process of a test gate, and waits for it to import a test runner.

These files run on the repository's Python, from 3.8, with only the standard library. This one imports nothing that
takes time. `pipeline/runners/hooks.py` describes the protocol.
"""

from __future__ import annotations

import atexit
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

_HERE = os.path.dirname(__file__)
_HOOKS = {"_pytest.config": "touchstone_hook.for_pytest", "unittest": "touchstone_hook.for_unittest"}


def _load(name: str) -> ModuleType:
    sys.path.insert(0, _HERE)
    try:
        __import__("touchstone_hook")
    finally:
        sys.path.remove(_HERE)
    __import__(name)
    return sys.modules[name]


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in _HOOKS:
            return None
        others = (each for each in sys.meta_path if each is not self and hasattr(each, "find_spec"))
        spec = next(filter(None, (each.find_spec(name, path, target) for each in others)), None)
        if spec:
            spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
        return spec


class _Loader:
    def __init__(self, loader: Any) -> None:
        self.loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self.loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self.loader
        self.loader.exec_module(module)
        hook = _HOOKS.pop(module.__name__, None)
        if hook:
            _load(hook).install()


def _at_exit() -> None:
    error = getattr(sys, "last_value", None)
    if error and sys.argv[0].endswith(".py") and os.path.isfile(sys.argv[0]):
        with open(sys.argv[0], "rb") as script:
            if b"unittest.main(" in script.read():
                _load("touchstone_hook.for_unittest").report_unloaded_script(sys.argv[0], error)


def _run_the_next_sitecustomize() -> None:
    this = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ModuleNotFoundError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", this)


sys.path[:] = [each for each in sys.path if each != _HERE]
if "TOUCHSTONE_REPORTS" in os.environ:
    sys.meta_path.insert(0, _Finder())
    _load("touchstone_hook")
    atexit.register(_at_exit)
_run_the_next_sitecustomize()
