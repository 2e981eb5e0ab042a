"""The progress line at the bottom of a terminal, drawn with Rich."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.table import Column

from touchstone.cli.progress import Work
from touchstone.system.secrets import safe_to_show


class _ShownWork(Work, logging.Handler):
    def __init__(self, display: Progress, total: int | None) -> None:
        super().__init__()
        self._display, self._task = display, display.add_task("", total=total)

    def doing(self, text: str) -> None:
        self._display.update(self._task, description=" ".join(safe_to_show(text).split()), refresh=True)

    def advance(self, result: str | None = None) -> None:
        self._display.advance(self._task)

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno < logging.WARNING:
            self.doing(record.getMessage())


@contextmanager
def spinning(text: str, total: int | None) -> Iterator[Work]:
    console = Console(stderr=True, soft_wrap=True)
    display = Progress(
        SpinnerColumn("line" if console.options.ascii_only else "dots"),
        TimeElapsedColumn(),
        *([MofNCompleteColumn()] if total else []),
        TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=True, overflow="crop", ratio=1)),
        console=console,
        expand=True,
        transient=True,
        # Rich sends what it redirects to the spinner's stream, so a piped standard output is left alone.
        redirect_stdout=sys.stdout.isatty(),
        disable=not console.is_interactive,
    )
    work, logger = _ShownWork(display, total), logging.getLogger("touchstone")
    work.doing(text)
    logger.addHandler(work)
    try:
        with display:
            yield work
    finally:
        logger.removeHandler(work)
