"""A run's log, with one JSON object for each event. A line is on disk before the next thing happens."""

import fcntl
import json
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, BinaryIO

from touchstone.evaluation.bundles.folder import Folder
from touchstone.evaluation.problems import Diagnostic, Refused
from touchstone.system import clock

LEDGER = "ledger/RUNLOG.jsonl"
FINISHED = "run_finished"
_MAX_LINE_BYTES = 16 << 20
Event = dict[str, Any]


class Ledger:
    def __init__(self, file: BinaryIO) -> None:
        self._file, self._one_writer = file, threading.Lock()

    def note(self, event: str, **fields: object) -> None:
        line = json.dumps({**fields, "event": event, "utc": f"{clock.now():%Y-%m-%dT%H:%M:%SZ}"}, sort_keys=True)
        with self._one_writer:
            self._file.write(f"{line}\n".encode())
            self._file.flush()
            os.fsync(self._file.fileno())


@contextmanager
def open_ledger(folder: Folder) -> Iterator[Ledger]:
    """For one process at a time. It ends or drops a last line that a killed run left without its line feed."""
    with folder.append(LEDGER) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            message = "another process is running this plan here; wait for it to end"
            raise Refused(Diagnostic("run_in_progress", message, path=str(folder.path))) from None
        last = b""
        for line in _lines(folder, "run_error"):
            last = line
        if last and not last.endswith(b"\n"):
            if _event(last):
                file.write(b"\n")
            else:
                file.truncate(os.fstat(file.fileno()).st_size - len(last))
        yield Ledger(file)


def read_events(folder: Folder, code: str = "bundle_error") -> Iterator[Event]:
    """Nothing if there is no ledger. A last line that a kill cut short is passed over."""
    for number, line in enumerate(_lines(folder, code), 1):
        if event := _event(line):
            yield event
        elif line.strip() and (line.endswith(b"\n") or len(line) == _MAX_LINE_BYTES):
            raise Refused(Diagnostic(code, "is not an event of a run", "error", folder.place(LEDGER), number))


def has_finished(folder: Folder, code: str = "bundle_error") -> bool:
    return any(event["event"] == FINISHED for event in read_events(folder, code))


def _lines(folder: Folder, code: str) -> Iterator[bytes]:
    if folder.has(LEDGER):
        with folder.open(LEDGER, code) as file:
            yield from iter(partial(file.readline, _MAX_LINE_BYTES), b"")


def _event(line: bytes) -> Event | None:
    try:
        event = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return event if isinstance(event, dict) and isinstance(event.get("event"), str) else None
