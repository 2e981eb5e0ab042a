"""How far a figure moved since the prior run, with an interval for that change."""

import math
from array import array
from collections import defaultdict
from collections.abc import Iterable
from itertools import zip_longest
from statistics import fmean, variance

from pydantic import JsonValue

from touchstone.evaluation.estimates.schema import UNSET, Estimate
from touchstone.evaluation.estimates.wilson import Z_95
from touchstone.evaluation.grades.figures import Figures, NoFigure
from touchstone.evaluation.grades.schema import Difference, Measured, MetricRef
from touchstone.evaluation.items import ITEMS, read_items

_REFERENCES = {
    "paired_clt": "Miller (2024), arXiv:2411.00640, section 4.2",
    "wilson_difference": "Newcombe (1998), Statistics in Medicine 17(8), 873-890",
    "limits_difference": "Zou and Donner (2008), Statistics in Medicine 27(10), 1693-1702",
}
# A pack, a metric and a stratum.
_Selection = tuple[str | None, str, tuple[tuple[str, str], ...]]


class _Totals:
    """Each item's sum and number of rows, by the item's number. What rounding drops from a sum is kept beside it."""

    def __init__(self) -> None:
        self.rows, self._sums, self._dropped = array("I"), array("d"), array("d")

    def add(self, number: int, value: float) -> None:
        if (short := number + 1 - len(self.rows)) > 0:
            for column in (self.rows, self._sums, self._dropped):
                column.frombytes(bytes(short * column.itemsize))
        before = self._sums[number]
        self._sums[number] = total = before + value
        self._dropped[number] += before - total + value if abs(before) >= abs(value) else value - total + before
        self.rows[number] += 1

    def mean(self, number: int) -> float:
        return (self._sums[number] + self._dropped[number]) / self.rows[number]


class Movement:
    """Reads each run's rows once, for all of `refs`, and only if the runs can be paired."""

    def __init__(self, now: Figures, before: Figures, refs: Iterable[MetricRef]) -> None:
        self._now, self._before = now, before
        self._obstacle = _obstacle(now, before)
        wanted = {_selection(ref) for ref in refs}
        numbers: dict[str, int] = {}
        self._totals = [_totals(run, wanted, numbers) for run in (now, before) if wanted and not self._obstacle]

    def measure(self, ref: MetricRef) -> Measured:
        sides = self._now.measure(ref), self._before.measure(ref)
        common = {
            "n": min(side.n for side in sides),
            "summary_only": any(side.summary_only for side in sides),
        }
        if sides[0].value is None or sides[1].value is None:
            return sides[0].model_copy(update={**common, "value": None, "low": None, "high": None})
        now, before = self._now.estimate(ref), self._before.estimate(ref)
        are_rates = now.k is not None and before.k is not None
        change = sides[0].value - sides[1].value
        parameters: dict[str, JsonValue] = {"now": now.point, "before": before.point}
        changes, obstacle = ([], self._obstacle) if self._obstacle else self._changes(ref)
        if obstacle:
            estimator = "wilson_difference" if are_rates else "limits_difference"
            _require_moderate(ref, (now.low, now.high, sides[0].value, before.low, before.high, sides[1].value))
            low, high = _unpaired(change, now, before)
        else:
            estimator, count = "paired_clt", len(changes)
            _require_moderate(ref, changes)
            change, error = fmean(changes), math.sqrt(variance(changes) / count)
            low, high = change - Z_95 * error, change + Z_95 * error
            parameters |= {"items": count, "standard_error": error, "z": Z_95, "confidence": 0.95}
        if are_rates:
            low, high = max(low, -1.0), min(high, 1.0)
        difference = Difference(
            comparison="unpaired" if obstacle else "paired",
            reason=obstacle or f"both runs have the same plan and the same {len(changes):,} items",
            estimator=estimator,
            parameters=parameters,
            reference=_REFERENCES[estimator],
        )
        return sides[0].model_copy(
            update={**common, "value": change, "low": low, "high": high, "difference": difference}
        )

    def _changes(self, ref: MetricRef) -> tuple[list[float], str]:
        """The change in each item's mean, and why the items cannot be paired, if they cannot."""
        now, before = (totals[_selection(ref)] for totals in self._totals)
        changes, alone = [], 0
        for number, (rows, rows_before) in enumerate(zip_longest(now.rows, before.rows, fillvalue=0)):
            if rows and rows_before:
                changes.append(now.mean(number) - before.mean(number))
            elif rows or rows_before:
                alone += 1
        if alone:
            return changes, f"only one of the runs has {alone:,} of the items"
        return changes, "" if len(changes) > 1 else "fewer than two items have this metric in their rows"


def _obstacle(now: Figures, before: Figures) -> str:
    for run in (now, before):
        if not run.plan_sha256:
            return f"{run.label} has no plan hash"
    if now.plan_sha256 != before.plan_sha256:
        return "the runs have different plans"
    return next((f"{run.label} has no {ITEMS}" for run in (now, before) if not run.folder.has(ITEMS)), "")


def _unpaired(change: float, now: Estimate, before: Estimate) -> tuple[float, float]:
    """Combines the two intervals as if the runs were independent."""
    first, second = now.point or 0.0, before.point or 0.0
    return (
        change - math.sqrt((first - now.low) ** 2 + (before.high - second) ** 2),
        change + math.sqrt((now.high - first) ** 2 + (second - before.low) ** 2),
    )


def _require_moderate(ref: MetricRef, values: Iterable[float]) -> None:
    if not all(abs(value) < 1e150 for value in values):
        raise NoFigure(f"the values of {ref.name!r} are too large to square; use a larger unit", "estimate_error")


def _selection(ref: MetricRef) -> _Selection:
    return ref.pack_id, ref.name, tuple(sorted(ref.stratum.items()))


def _totals(run: Figures, wanted: set[_Selection], numbers: dict[str, int]) -> dict[_Selection, _Totals]:
    totals = {selection: _Totals() for selection in wanted}
    by_pack = defaultdict(list)
    for (pack, name, stratum), sums in totals.items():
        by_pack[pack].append((name, stratum, sums))
    with run.folder.open(ITEMS, "estimate_error") as file:
        for _, item in read_items(file, run.folder.place(ITEMS)):
            for name, stratum, sums in by_pack.get(item.pack_id, ()):
                value = item.outcome.get(name, item.score.get(name))
                if value is not None and all(item.stratum.get(key, UNSET) == cell for key, cell in stratum):
                    sums.add(numbers.setdefault(item.item_id, len(numbers)), value)
    return totals
