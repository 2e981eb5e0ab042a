"""Prints tables. Cells are never read as markup."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import TYPE_CHECKING

from rich.cells import cell_len

from touchstone.core.lazy import LazyModule
from touchstone.system.secrets import safe_to_show

if TYPE_CHECKING:
    from rich import console, table, text
else:
    console, table, text = (LazyModule(f"rich.{name}") for name in ("console", "table", "text"))

# Rich takes a millisecond a row.
_MOST_WRAPPED = 200


def say_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """A short table is wrapped to fit a terminal."""
    cells = [[safe_to_show(cell) for cell in row] for row in rows]
    if not sys.stdout.isatty() or len(cells) > _MOST_WRAPPED:
        print("\n".join(_aligned([headings, *cells])), flush=True)
        return
    wrapped = table.Table(*(table.Column(heading, overflow="fold") for heading in headings), box=None, pad_edge=False)
    for row in cells:
        wrapped.add_row(*map(text.Text, row))
    console.Console().print(wrapped)


def _aligned(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    lines = [
        line for row in rows for line in zip_longest(*(cell.expandtabs().split("\n") for cell in row), fillvalue="")
    ]
    widths = [max(map(cell_len, column)) for column in zip_longest(*lines, fillvalue="")]
    for line in lines:
        yield "  ".join(
            part + " " * (width - cell_len(part)) for part, width in zip(line, widths, strict=False)
        ).rstrip()
