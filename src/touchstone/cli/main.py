"""The `touchstone` command. Most calls are wakes with nothing to do, so those are answered before anything loads."""

import atexit
import gc
import importlib
import os
import sys

from touchstone.system import idle_cache


def main() -> int:
    if "run-due" in sys.argv and idle_cache.goes_on():
        return 0
    # Nearly all that a command allocates lives to its end, so looking often for cycles, or at exit, finds little.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    # Looking for plugins reads every installed package's metadata, and a plugin would see all that is validated.
    os.environ["PYDANTIC_DISABLE_PLUGINS"] = "1"
    return int(importlib.import_module("touchstone.cli.dispatch").dispatch())
