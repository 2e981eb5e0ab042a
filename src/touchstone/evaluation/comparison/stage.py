"""Compares each system of a run with the first."""

from collections.abc import Mapping
from math import fsum
from pathlib import Path

from touchstone.core.sanitize import counted
from touchstone.evaluation.bundles.folder import Folder
from touchstone.evaluation.comparison import intervals, wording
from touchstone.evaluation.comparison.attempts import ItemKey, Results, read_attempts
from touchstone.evaluation.comparison.differences import difference
from touchstone.evaluation.comparison.extent import EXTENT, Extent
from touchstone.evaluation.comparison.intervals import Clusters
from touchstone.evaluation.comparison.schema import Comparison, Rate, SystemResult

_CENT = 0.01


def compare_systems(run: Path) -> Comparison:
    """It writes nothing, and the same rows always give the same answer."""
    folder = Folder(run)
    found = compare(read_attempts(folder))
    extent = folder.load(EXTENT, Extent) if folder.has(EXTENT) else Extent()
    caveats = list(extent.sentences())
    if (beyond := extent.spent_usd - fsum(each.total_usd or 0 for each in found.systems)) >= _CENT:
        caveats.append(f"The budget also counts ${beyond:,.2f} for calls that were cut short or have no known price.")
    return found.model_copy(update={"caveats": caveats, "lines": [*found.lines, *caveats]})


def compare(results: Mapping[str, Results]) -> Comparison:
    baseline, *others = results
    keys = [key for items in results.values() for key in items]
    kinds = sorted({key.kind for key in keys})
    differences = []
    for name in others:
        gains = {
            key: attempts.resolved / attempts.count - base.resolved / base.count
            for key, attempts in results[name].items()
            if (base := results[baseline].get(key))
        }
        differences.append(difference(name, None, gains, len(others)))
        # The kinds are a second family of comparisons, so that they take no power from the main verdict.
        for kind in kinds if len(kinds) > 1 else ():
            own = {key: gain for key, gain in gains.items() if key.kind == kind}
            differences.append(difference(name, kind, own, len(others) * len(kinds)))
    systems = [_system(name, items) for name, items in results.items()]
    return Comparison(
        baseline=baseline,
        repositories=sorted({key.repository for key in keys}),
        systems=systems,
        differences=differences,
        lines=wording.lines(systems, differences),
    )


def _system(name: str, items: Results) -> SystemResult:
    resolved = _rate({key: (each.resolved, each.count) for key, each in items.items()})
    unpriced, cost, unknown = sum(each.unpriced for each in items.values()), None, None
    if resolved is None or not resolved.k:
        unknown = "Nothing was resolved."
    elif unpriced:
        unknown = f"The price of {unpriced:,} of {counted(resolved.n, 'attempt')} is not known."
    else:
        cost = intervals.cost_per_resolved(
            _by_task({key: each.usd / each.count for key, each in items.items()}),
            _by_task({key: each.resolved / each.count for key, each in items.items()}),
        )
    trusted = {key: (each.right, each.trusted) for key, each in items.items() if each.trusted}
    return SystemResult(
        name=name,
        resolved=resolved,
        right_when_ready_and_proven=_rate(trusted),
        total_usd=None if unpriced else fsum(each.usd for each in items.values()),
        cost_per_resolved=cost,
        cost_unknown=unknown,
    )


def _rate(counts: Mapping[ItemKey, tuple[int, int]]) -> Rate | None:
    if not counts:
        return None
    tasks = _by_task({key: k / n for key, (k, n) in counts.items()})
    successes, attempts = map(sum, zip(*counts.values(), strict=True))
    return Rate(**intervals.rate(tasks).model_dump(), k=successes, n=attempts, tasks=len(tasks))


def _by_task(values: Mapping[ItemKey, float]) -> Clusters:
    return Clusters.of(((key.repository, key.task), value) for key, value in values.items())
