"""Remembers that a wake found nothing to do, until a loop is due or anything that the wake read changes.

What it read on the forge and the hub is watched through probes. Their answers count only if they were taken before a
full wake that then found nothing to do, so a change in the middle of a wake is never taken for the known state.

Every wake reads it first, so this module does without pathlib, dataclasses, typing and logging.
"""

import contextlib
import fcntl
import importlib
import json
import os
import sys
import time
import zlib

_DECIDING_VARIABLES = ("TOUCHSTONE_", "XDG_", "HOME", "SSL_CERT_")
_VARIABLES_AT_START = sorted(
    item for item in os.environ.items() if item[0].startswith(_DECIDING_VARIABLES) or item[0].upper().endswith("_PROXY")
)
"""Read at import, before a wake adds the variables of its secrets file. That file is watched by itself."""
_answers: dict[str, str] = {}
"""What each probe gave when this process began."""


def goes_on() -> bool:
    """Whether the cached "nothing to do" still holds. If so, repeats the log lines of the wake that saved it."""
    try:
        with open(_cache_file(), "rb") as stream, contextlib.ExitStack() as held:
            # It says where to send a token, so nobody else may have written it.
            if (found := os.fstat(stream.fileno())).st_uid != os.geteuid() or found.st_mode & 0o022:
                return False
            cached = json.load(stream)
            if cached["probes"]:
                # The hub takes a check-in as the end of any run, so only the holder of the lock may send one.
                fcntl.flock(held.enter_context(open(cached["lock"], "rb")), fcntl.LOCK_EX | fcntl.LOCK_NB)
            holds = (
                cached["call"] == _invocation()
                and cached["since"] <= time.time() < cached["until"]
                and all(os.path.exists(path) == present for path, present in cached["present"].items())
                and all(stamp(path) == seen for path, seen in cached["stamps"].items())
                and all(_content(path) == seen for path, seen in cached["contents"].items())
                # They are made even when a full wake is due, which can then save their answers.
                and _ask(cached["probes"]) == cached["answers"]
                and time.time() < cached["full_wake_at"]
            )
    except (OSError, ValueError, KeyError, TypeError):
        return False
    for line in cached["log"] if holds else ():
        print(time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time())), line, file=sys.stderr)
    return bool(holds)


def begin(
    until: float,
    full_wake_at: float,
    log: list[str],
    *,
    contents: dict[str, bytes],
    stamps: dict[str, str | None],
    present: dict[str, bool],
    probes: list[dict[str, object]],
    lock: str,
) -> None:
    """Saves the cache. `contents`, `stamps` and `present` map each path that the wake read to how it found it."""
    cached = {
        "call": _invocation(),
        "since": time.time(),
        "until": until,
        "full_wake_at": full_wake_at,
        "log": log,
        "contents": {path: content.hex() for path, content in contents.items()},
        "stamps": {**stamps, __file__: stamp(__file__)},
        "present": present,
        "probes": probes,
        "answers": [_answers.get(json.dumps(probe)) for probe in probes],
        "lock": lock,
    }
    with contextlib.suppress(OSError):
        os.makedirs(os.path.dirname(file := _cache_file()), mode=0o700, exist_ok=True)
        with open(file, "w", opener=lambda path, flags: os.open(path, flags, 0o600)) as stream:
            json.dump(cached, stream)


def end() -> None:
    """Removes the cache, and forgets the probes' answers, which this wake may not have acted on."""
    _answers.clear()
    with contextlib.suppress(OSError):
        os.unlink(_cache_file())


def _ask(probes: list[dict[str, list[str]]]) -> list[str]:
    """Raises `KeyError` if an answer proves nothing."""
    for probe in (probe for probe in probes if "paths" in probe):
        _answers[json.dumps(probe)] = f"{zlib.crc32(ascii(_stamps_under(probe['paths'])).encode()):08x}"
    if requests := [probe for probe in probes if "paths" not in probe]:
        answers = importlib.import_module("touchstone.system.idle_requests").answers_to(requests)
        _answers.update((json.dumps(probe), answer) for probe, answer in zip(requests, answers, strict=True) if answer)
    return [_answers[json.dumps(probe)] for probe in probes]


def _stamps_under(paths: list[str]) -> list[tuple[str, str | None]]:
    inside = (os.path.join(folder, name) for path in paths for folder, _, names in os.walk(path) for name in names)
    return [(file, stamp(file)) for file in sorted([*inside, *filter(os.path.isfile, paths)])]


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
    # A container keeps only its state folder. These names are those of core/container.py, which is not loaded yet.
    if os.environ.get("TOUCHSTONE_CONTAINER"):
        return os.path.join(os.environ.get("TOUCHSTONE_STATE") or "/state", "forge-cache", "idle.json")
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return os.path.join(cache, "touchstone", f"rest-{zlib.crc32(ascii((os.getcwd(), sys.argv[1:])).encode()):08x}.json")
