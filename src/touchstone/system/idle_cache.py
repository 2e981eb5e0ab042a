"""A wake's note that nothing is to be done, for as long as all that it looked at stays the same.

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
"""A wake adds those of its secrets file, which is watched as a file."""


def goes_on() -> bool:
    """If so, it logs what the full wake logged. A note that cannot be read only costs a full wake."""
    try:
        with open(_note_file(), "rb") as stream:
            note = json.load(stream)
        holds = (
            note["call"] == _call()
            and note["since"] <= time.time() < note["until"]
            and all(os.path.exists(path) == present for path, present in note["present"].items())
            and all(stamp(path) == seen for path, seen in note["stamps"].items())
            and all(_content(path) == seen for path, seen in note["contents"].items())
        )
    except (OSError, ValueError, KeyError, TypeError):
        return False
    for line in note["log"] if holds else ():
        print(time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time())), line, file=sys.stderr)
    return bool(holds)


def begin(
    until: float, log: list[str], *, contents: dict[str, bytes], stamps: dict[str, str | None], present: dict[str, bool]
) -> None:
    """Each of the three maps a path to how the wake found it."""
    note = {
        "call": _call(),
        "since": time.time(),
        "until": until,
        "log": log,
        "contents": {path: content.hex() for path, content in contents.items()},
        "stamps": {**stamps, __file__: stamp(__file__)},
        "present": present,
    }
    with contextlib.suppress(OSError):
        os.makedirs(os.path.dirname(file := _note_file()), mode=0o700, exist_ok=True)
        with open(file, "w", opener=lambda path, flags: os.open(path, flags, 0o600)) as stream:
            json.dump(note, stream)


def stamp(path: str) -> str | None:
    """Changes with every write to the file."""
    try:
        found = os.stat(path)
    except OSError:
        return None
    return f"{found.st_ino} {found.st_size} {found.st_mtime_ns} {found.st_ctime_ns}"


def _content(path: str) -> str:
    with open(path, "rb") as stream:
        return stream.read().hex()


def _call() -> str:
    # A variable may hold a secret, so only a checksum is kept.
    return ascii((__file__, os.getcwd(), sys.argv[1:], zlib.crc32(ascii(_VARIABLES_AT_START).encode())))


def _note_file() -> str:
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return os.path.join(cache, "touchstone", f"rest-{zlib.crc32(ascii((os.getcwd(), sys.argv[1:])).encode()):08x}.json")
