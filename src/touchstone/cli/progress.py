"""Tells a person at a terminal what long work is doing. Anywhere else it shows nothing, and loads nothing."""

import os
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING

from touchstone.core.lazy import LazyModule

if TYPE_CHECKING:
    from touchstone.cli import spinner
else:
    spinner = LazyModule("touchstone.cli.spinner")


class Work:
    def doing(self, text: str) -> None:
        """Replaces the words beside the spinner, as each log record also does."""

    def advance(self) -> None:
        """One more of the total is done."""


def working(text: str, total: int | None = None) -> AbstractContextManager[Work]:
    """Lines may be printed meanwhile. Do not nest these, or ask a question inside one."""
    return spinner.spinning(text, total) if os.isatty(2) else nullcontext(Work())
