"""Shows the progress of slow work: a spinner on a terminal, and elsewhere plain lines or nothing."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING

from touchstone.cli import output
from touchstone.core.lazy import LazyModule

if TYPE_CHECKING:
    from touchstone.cli import spinner
else:
    spinner = LazyModule("touchstone.cli.spinner")

_FIRST_SECONDS, _LONGEST_SECONDS = 5.0, 30.0


class Work:
    def doing(self, text: str) -> None:
        """Sets the text beside the spinner. Log records set it too."""

    def advance(self, result: str | None = None) -> None:
        """Counts one more item as done. `result` is for the log of a command that prints nothing until it ends."""


class _LoggedWork(Work):
    def __init__(self, text: str, total: int | None) -> None:
        self._text, self._total, self._done, self._started = text, total, 0, time.monotonic()

    def doing(self, text: str) -> None:
        self._text = text

    def advance(self, result: str | None = None) -> None:
        self._done += 1
        if result:
            self._note(result)

    def note_until(self, ended: threading.Event) -> None:
        pause = _FIRST_SECONDS
        while not ended.wait(pause):
            self._note(f"{self._text} ({time.monotonic() - self._started:.0f} s)")
            pause = min(2 * pause, _LONGEST_SECONDS)

    def _note(self, text: str) -> None:
        output.note(" ".join([*([f"[{self._done}/{self._total}]"] if self._total else []), *text.split()]))


def working(text: str, total: int | None = None, *, logged: bool = False) -> AbstractContextManager[Work]:
    """Shows a spinner during the block. The block may print, but must not prompt or start another spinner.

    Without a terminal, `logged` work writes a line to standard error now and then, and other work shows nothing.
    """
    if os.isatty(2):
        return spinner.spinning(text, total)
    return _logging(text, total) if logged else nullcontext(Work())


@contextmanager
def _logging(text: str, total: int | None) -> Iterator[Work]:
    work, ended = _LoggedWork(text, total), threading.Event()
    writer = threading.Thread(target=work.note_until, args=(ended,), daemon=True)
    writer.start()
    try:
        yield work
    finally:
        ended.set()
        writer.join()
