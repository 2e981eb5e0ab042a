"""Tells a person at a terminal what long work is doing. Anywhere else it shows nothing, and loads nothing."""

import pkgutil
import sys
from contextlib import AbstractContextManager, nullcontext


class Work:
    def doing(self, text: str) -> None:
        """Replaces the words beside the spinner, as each log record also does."""

    def advance(self) -> None:
        """One more of the total is done."""


def working(text: str, total: int | None = None) -> AbstractContextManager[Work]:
    """Lines may be printed meanwhile. Do not nest these, or ask a question inside one."""
    if not sys.stderr.isatty():
        return nullcontext(Work())
    shown: AbstractContextManager[Work] = pkgutil.resolve_name("touchstone.cli.spinner:spinning")(text, total)
    return shown
