"""Shows the progress of slow work on a terminal. Without one it shows nothing, and does not import Rich."""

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
        """Sets the text beside the spinner. Log records set it too."""

    def advance(self) -> None:
        """Counts one more item as done."""


def working(text: str, total: int | None = None) -> AbstractContextManager[Work]:
    """Shows a spinner during the block. The block may print, but must not prompt or start another spinner."""
    return spinner.spinning(text, total) if os.isatty(2) else nullcontext(Work())
