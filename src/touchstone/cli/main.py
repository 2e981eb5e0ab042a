"""The `touchstone` command. Most calls are wakes with nothing to do, so those are answered before anything loads."""

import importlib
import sys

from touchstone.system import rest


def main() -> int:
    if "run-due" in sys.argv and rest.goes_on():
        return 0
    return int(importlib.import_module("touchstone.cli.dispatch").dispatch())
