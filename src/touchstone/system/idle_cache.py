"""Remembers that a wake found nothing to do, until a loop is due or anything that the wake read changes.

Every wake reads it first, so this module does without pathlib, dataclasses and logging.
"""

import contextlib
import json
import os
import sys
import time
import zlib

_DECIDING_VARIABLES = ("TOUCHSTONE_", "XDG_", "HOME")
_VARIABLES_AT_START = sorted(item for item in os.environ.items() if item[0].startswith(_DECIDING_VARIABLES))
"""Read at import, before a wake adds the variables of its secrets file. That file is watched by itself."""


def goes_on() -> bool:
    """Whether the cached "nothing to do" still holds. If so, repeats the log lines of the wake that saved it."""
    try:
        with open(_cache_file(), "rb") as stream:
            cached = json.load(stream)
        holds = (
            cached["call"] == _invocation()
            and cached["since"] <= time.time() < cached["until"]
            and all(os.path.exists(path) == present for path, present in cached["present"].items())
            and all(stamp(path) == seen for path, seen in cached["stamps"].items())
            and all(_content(path) == seen for path, seen in cached["contents"].items())
        )
    except (OSError, ValueError, KeyError, TypeError):
        return False
    for line in cached["log"] if holds else ():
        print(time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time())), line, file=sys.stderr)
    return bool(holds)


def begin(
    until: float, log: list[str], *, contents: dict[str, bytes], stamps: dict[str, str | None], present: dict[str, bool]
) -> None:
    """Saves the cache. `contents`, `stamps` and `present` map each path that the wake read to how it found it."""
    cached = {
        "call": _invocation(),
        "since": time.time(),
        "until": until,
        "log": log,
        "contents": {path: content.hex() for path, content in contents.items()},
        "stamps": {**stamps, __file__: stamp(__file__)},
        "present": present,
    }
    with contextlib.suppress(OSError):
        os.makedirs(os.path.dirname(file := _cache_file()), mode=0o700, exist_ok=True)
        with open(file, "w", opener=lambda path, flags: os.open(path, flags, 0o600)) as stream:
            json.dump(cached, stream)


def stamp(path: str) -> str | None:
    """A text that changes with every write to the file; None if there is no such file."""
    try:
        found = os.stat(path)
    except OSError:
        return None
    return f"{found.st_ino} {found.st_size} {found.st_mtime_ns} {found.st_ctime_ns}"


def _content(path: str) -> str:
    with open(path, "rb") as stream:
        return stream.read().hex()


def _invocation() -> str:
    # A variable may hold a secret, so only a checksum is kept.
    return ascii((__file__, os.getcwd(), sys.argv[1:], zlib.crc32(ascii(_VARIABLES_AT_START).encode())))


def _cache_file() -> str:
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return os.path.join(cache, "touchstone", f"rest-{zlib.crc32(ascii((os.getcwd(), sys.argv[1:])).encode()):08x}.json")
