"""Runs a `touchstone` command, and writes to a file the seconds that it spent in each part of its work.

Usage: sampler.py FILE ARGUMENT... A timer looks at the stack every millisecond, which slows the command less than
`cProfile` does. This file imports nothing that the command would otherwise have to.
"""

from __future__ import annotations

import signal
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType

_PARTS = {
    "touchstone.system.git": "Waiting for git",
    "touchstone.sandbox": "Probing and starting the sandbox",
    "touchstone.system.copies.file_states": "Reading the state of each tracked file",
    "touchstone.system.copies": "The rest of the working copies",
    "touchstone.deploy.images.image": "Reading and hashing the image's files",
    "touchstone.deploy.yaml_text": "Writing YAML",
    "touchstone.config.toml": "Parsing TOML",
    "touchstone.config.files": "Looking at each member's files",
    "touchstone.fleet.project.places": "Looking at each member's files",
    "touchstone.deploy.images.survey": "Looking at each member's files",
    "touchstone.deploy.secret_files": "Looking at each member's files",
    "touchstone.deploy.hub_secrets": "Looking at each member's files",
}
spent: dict[str, float] = {}


def _part_of(frame: FrameType | None) -> str:
    """The innermost import, or else the innermost module that has a part."""
    part = None
    while frame and frame.f_globals is not globals():
        name = str(frame.f_globals.get("__name__"))
        if frame.f_code.co_name == "<module>":
            return "Importing Touchstone" if name.startswith("touchstone") else "Importing libraries"
        part = part or next((title for prefix, title in _PARTS.items() if name.startswith(prefix)), None)
        frame = frame.f_back
    return part or "Touchstone's other work"


def main() -> int:
    file, last = sys.argv.pop(1), time.perf_counter()

    def sample(_number: int, frame: FrameType | None) -> None:
        nonlocal last
        passed, part = time.perf_counter() - last, _part_of(frame)
        spent[part] = spent.get(part, 0) + passed
        last = time.perf_counter()

    signal.signal(signal.SIGALRM, sample)
    signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
    try:
        return int(__import__("touchstone.cli.main", fromlist=["main"]).main())
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        with open(file, "w", encoding="utf-8") as stream:  # noqa: PTH123
            stream.write(repr(spent))


if __name__ == "__main__":
    sys.exit(main())
