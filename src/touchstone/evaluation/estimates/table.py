"""Holds a run's rows as columns of numbers, so that a million of them stay small."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import nan
from typing import Generic, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from touchstone.evaluation.estimates.schema import UNSET
from touchstone.evaluation.estimates.sums import Floats, for_exact_sums, total
from touchstone.evaluation.items import Item
from touchstone.evaluation.problems import Diagnostic, Refused

MAX_ROWS = 5_000_000
MAX_VALUES = 25_000_000
MAX_METRICS = 1_000
MAX_REPLICATES = 10_000
# Sums of larger scores could overflow.
MAX_SCORE = 1e100
Indices = NDArray[np.intc]
Name = TypeVar("Name")


@dataclass(frozen=True)
class Sample:
    """One metric's values, with each one's row and item. They are in the order of the items' ids."""

    rows: Indices
    items: Indices
    values: Floats

    def __len__(self) -> int:
        return len(self.rows)

    def only(self, chosen: NDArray[np.bool_] | NDArray[np.intp]) -> Self:
        return type(self)(self.rows[chosen], self.items[chosen], self.values[chosen])

    def split(self, labels: Indices) -> Iterator[tuple[int, Self]]:
        """`labels` has one for every row of the table. The parts come in the order of their labels."""
        own = labels[self.rows]
        order = np.argsort(own, kind="stable")
        for part in np.split(order, _starts(own[order])[1:]):
            yield int(own[part[0]]), self.only(part)

    @cached_property
    def starts(self) -> NDArray[np.intp]:
        """Where each item's values begin."""
        return _starts(self.items)

    @cached_property
    def trials(self) -> NDArray[np.intp]:
        return np.diff(self.starts, append=len(self))

    @cached_property
    def means(self) -> Floats:
        """Each item's mean."""
        if len(self.starts) == len(self):
            return self.values
        return total(np.add.reduceat(for_exact_sums(self.values), self.starts)) / self.trials


@dataclass(frozen=True)
class Grouping:
    """The cells of one stratum key, or of several crossed, and each row's cell."""

    cells: list[dict[str, str]]
    labels: Indices


@dataclass(frozen=True)
class Table:
    """`pack_of` and `replicate_of` are indices into the sorted names. A row with no pack has -1."""

    size: int
    packs: list[str]
    pack_of: Indices
    replicates: list[int]
    replicate_of: Indices
    confidence: Floats
    outcomes: dict[str, Sample]
    scores: dict[str, Sample]
    groupings: list[Grouping]


class _Labels(Generic[Name]):
    """Numbers each distinct name in the order first seen, and keeps every row's number."""

    def __init__(self) -> None:
        self.numbers: dict[Name, int] = {}
        self.column = array("i")

    def add(self, name: Name) -> None:
        self.column.append(self.numbers.setdefault(name, len(self.numbers)))

    def ranks(self, ordered: Sequence[Name]) -> Indices:
        """Each row's place in `ordered`, or -1."""
        rank = np.full(len(self.numbers), -1, np.intc)
        rank[[self.numbers[name] for name in ordered]] = np.arange(len(ordered))
        return rank[np.asarray(self.column, np.intc)]


class _Column:
    def __init__(self) -> None:
        self.rows, self.values = array("i"), array("d")

    def add(self, row: int, value: float) -> None:
        self.rows.append(row)
        self.values.append(value)

    def sample(self, item_of: Indices) -> Sample:
        rows = np.asarray(self.rows)
        order = np.argsort(item_of[rows], kind="stable")
        return Sample(rows[order], item_of[rows[order]], np.asarray(self.values)[order])


def read_table(rows: Iterable[tuple[int, Item]], path: str, by: Sequence[str], most_cells: int) -> Table:
    items, packs, replicates, cells = _Labels[str](), _Labels[str | None](), _Labels[int](), _Labels[tuple[str, ...]]()
    outcomes: dict[str, _Column] = defaultdict(_Column)
    scores: dict[str, _Column] = defaultdict(_Column)
    confidence, values = array("d"), 0
    for row, (line, item) in enumerate(rows):
        items.add(item.item_id)
        packs.add(item.pack_id)
        replicates.add(item.replicate)
        cells.add(tuple([item.stratum.get(key, UNSET) for key in by]))
        confidence.append(nan if item.confidence is None else item.confidence)
        for name, passed in item.outcome.items():
            outcomes[name].add(row, passed)
        for name, score in item.score.items():
            if abs(score) > MAX_SCORE:
                raise _refusal(f"score.{name}: is outside ±{MAX_SCORE:g}; give it in a larger unit", path, line)
            scores[name].add(row, score)
        values += len(item.outcome) + len(item.score)
        if row >= MAX_ROWS or values > MAX_VALUES:
            limits = f"{MAX_ROWS:,} rows, and {MAX_VALUES:,} outcomes and scores in all"
            raise _refusal(f"is over the limit of {limits}; split the run", path, line)
        if len(outcomes) + len(scores) > MAX_METRICS:
            raise _refusal(f"names over {MAX_METRICS:,} outcomes and scores; keep ids out of their names", path, line)
        if len(replicates.numbers) > MAX_REPLICATES:
            raise _refusal(f"has over {MAX_REPLICATES:,} replicates; give one repeat's rows one number", path, line)
        if len(cells.numbers) > most_cells:
            raise _refusal(f"--by makes over {most_cells:,} cells; choose keys with fewer values", path, line)
    if not confidence:
        raise _refusal("has no rows, so there is nothing to estimate; see why the packs wrote none", path, None)
    item_of = items.ranks(sorted(items.numbers))
    pack_names, replicate_names = sorted(p for p in packs.numbers if p is not None), sorted(replicates.numbers)
    return Table(
        size=len(confidence),
        packs=pack_names,
        pack_of=packs.ranks(pack_names),
        replicates=replicate_names,
        replicate_of=replicates.ranks(replicate_names),
        confidence=np.asarray(confidence),
        outcomes={name: outcomes.pop(name).sample(item_of) for name in sorted(outcomes)},
        scores={name: scores.pop(name).sample(item_of) for name in sorted(scores)},
        groupings=_groupings(cells, by),
    )


def _groupings(crossed: _Labels[tuple[str, ...]], by: Sequence[str]) -> list[Grouping]:
    """Each key alone, and then all of them crossed."""
    groupings = []
    for position, key in enumerate(by):
        names = sorted({cell[position] for cell in crossed.numbers})
        rank = {name: number for number, name in enumerate(names)}
        labels = np.array([rank[cell[position]] for cell in crossed.numbers], np.intc)[np.asarray(crossed.column)]
        groupings.append(Grouping([{key: name} for name in names], labels))
    if len(by) > 1:
        cells = sorted(crossed.numbers)
        groupings.append(Grouping([dict(zip(by, cell, strict=True)) for cell in cells], crossed.ranks(cells)))
    return groupings


def _starts(ordered: Indices) -> NDArray[np.intp]:
    return np.flatnonzero(np.concatenate(([True], ordered[1:] != ordered[:-1])))


def _refusal(message: str, path: str, line: int | None) -> Refused:
    return Refused(Diagnostic("estimate_error", message, "error", path, line))
