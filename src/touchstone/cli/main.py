"""The entry point. Most calls are a `run-due` with nothing due, so that case returns before the rest is imported."""

import atexit
import gc
import importlib
import os
import sys

from touchstone.system import idle_cache


def main() -> int:
    if "run-due" in sys.argv and idle_cache.goes_on():
        return 0
    # Most objects live until the command ends, so collecting garbage often, or at exit, only wastes time.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    # The search for plugins reads every package's metadata, and a plugin would see every validated value.
    os.environ["PYDANTIC_DISABLE_PLUGINS"] = "1"
    return int(importlib.import_module("touchstone.cli.dispatch").dispatch())
