"""Prints tables with Rich, which is slow to import. Cells are never read as markup."""

import sys
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from touchstone.system.secrets import safe_to_show

_UNWRAPPED = 10_000


def say_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(*(Column(heading, overflow="fold") for heading in headings), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(safe_to_show(cell)) for cell in row))
    Console(width=None if sys.stdout.isatty() else _UNWRAPPED).print(table)
