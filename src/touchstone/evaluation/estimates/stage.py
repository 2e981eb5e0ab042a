"""Turns a run's rows into `estimates.json`."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from touchstone import __version__
from touchstone.core.sanitize import first_few
from touchstone.evaluation.bundles.folder import MAX_BYTES, Folder
from touchstone.evaluation.estimates import calibration, figures
from touchstone.evaluation.estimates.replicates import replicate_variance
from touchstone.evaluation.estimates.schema import ESTIMATES, Calibration, Estimate, Estimates
from touchstone.evaluation.estimates.table import Sample, Table, read_table
from touchstone.evaluation.estimates.uncertainty import assumptions, uncertainties
from touchstone.evaluation.items import ITEMS, read_items
from touchstone.evaluation.plans.lock import read_lock
from touchstone.evaluation.problems import Diagnostic, Refused

MAX_ESTIMATES = 50_000
_CODE = "estimate_error"


@dataclass(frozen=True)
class Estimated:
    """`summary_only` names the packs that declare no rows, and so have no estimates."""

    path: Path
    estimates: Estimates
    warnings: list[Diagnostic]
    summary_only: list[str]


@dataclass(frozen=True)
class _Scope:
    """One pack's samples, or all packs' together."""

    pack: str | None
    outcomes: dict[str, Sample] = field(default_factory=dict)
    scores: dict[str, Sample] = field(default_factory=dict)


def estimate_run(
    run: Path,
    *,
    by: Sequence[str] = (),
    calibrate: Sequence[str] = (),
    seed: int = 0,
    resamples: int = 2000,
    out: Path | None = None,
) -> Estimated:
    """`calibrate` replaces the outcomes that the lock names. `out` is a folder."""
    folder, target = Folder(run), Folder(out or run)
    if target.path.exists() and not target.path.is_dir():
        raise Refused(Diagnostic("os_error", "is not a folder; give --out a folder", path=str(target.path)))
    target.require_unsealed()
    if target.path.resolve().is_relative_to(run.resolve()):
        folder.require_unsealed()
    if not folder.has(ITEMS):
        raise folder.refusal(_CODE, "is missing; give the folder that `touchstone eval run` wrote", ITEMS)
    packs = lock.packs if (lock := read_lock(folder, "plan_error")) else []
    by, path = list(dict.fromkeys(by)), folder.place(ITEMS)
    with folder.open(ITEMS, _CODE) as file:
        table = read_table(read_items(file, path), path, by, MAX_ESTIMATES)
    declared = {pack.id: pack.calibrates for pack in packs if pack.calibrates and not calibrate}
    estimates = _estimate(table, path, by, list(dict.fromkeys(calibrate)), declared, seed, resamples)
    content = (json.dumps(estimates.model_dump(mode="json"), indent=2, sort_keys=True) + "\n").encode()
    if len(content) > MAX_BYTES:
        raise target.refusal(_CODE, f"would be over the limit of {MAX_BYTES >> 20} MiB; use fewer keys", ESTIMATES)
    written = target.write(ESTIMATES, content)
    warnings = [_pooling_warning(estimates.packs, written)] if estimates.pooled else []
    summary_only = [pack.id for pack in packs if not pack.emits_items and pack.id not in table.packs]
    return Estimated(written, estimates, warnings, summary_only)


def _estimate(
    table: Table,
    path: str,
    by: list[str],
    asked: Sequence[str],
    declared: Mapping[str, str],
    seed: int,
    resamples: int,
) -> Estimates:
    _refuse_too_many(table, path)
    whole = _Scope(table.packs[0] if len(table.packs) == 1 else None, table.outcomes, table.scores)
    own = _by_pack(table) if len(table.packs) > 1 or declared else []
    scopes = [whole, *own] if len(table.packs) > 1 else [whole]

    def calibrated(scope: _Scope, metric: str) -> tuple[Calibration, Estimate]:
        return calibration.calibrate(metric, scope.pack, scope.outcomes, table.confidence, path)

    # These can be refused, so they come before the bootstrap, which is slow.
    overridden = [calibrated(whole, metric) for metric in asked]
    planned = [calibrated(scope, declared[scope.pack]) for scope in own if scope.pack and scope.pack in declared]
    estimates = [*_figures(whole, table, seed, resamples), *(wrong for _, wrong in overridden)]
    estimates += [figure for scope in scopes[1:] for figure in _figures(scope, table, seed, resamples)]
    estimates += [wrong for _, wrong in planned]
    replicates = [
        variance
        for scope in scopes
        for metric, sample in scope.outcomes.items()
        if (variance := replicate_variance(metric, scope.pack, sample, table))
    ]
    return Estimates(
        touchstone_version=__version__,
        items=table.size,
        packs=table.packs,
        pooled=len(table.packs) > 1,
        grouped_by=by,
        estimates=estimates,
        calibration=[curve for curve, _ in overridden + planned],
        replicate_variance=replicates,
        uncertainty=uncertainties(estimates, replicates),
        assumptions=assumptions(replicates),
    )


def _by_pack(table: Table) -> list[_Scope]:
    scopes = {number: _Scope(pack) for number, pack in enumerate(table.packs)}
    unnamed = _Scope(None)
    for metric, sample in table.outcomes.items():
        for number, part in sample.split(table.pack_of):
            scopes.get(number, unnamed).outcomes[metric] = part
    for metric, sample in table.scores.items():
        for number, part in sample.split(table.pack_of):
            scopes.get(number, unnamed).scores[metric] = part
    return list(scopes.values())


def _figures(scope: _Scope, table: Table, seed: int, resamples: int) -> Iterator[Estimate]:
    for metric, sample in scope.outcomes.items():
        for stratum, cell in _cells(sample, table):
            yield figures.rate(metric, scope.pack, stratum, cell)
    for metric, sample in scope.scores.items():
        for stratum, cell in _cells(sample, table):
            yield figures.mean(metric, scope.pack, stratum, cell, seed, resamples)


def _cells(sample: Sample, table: Table) -> Iterator[tuple[dict[str, str], Sample]]:
    yield {}, sample
    for grouping in table.groupings:
        for label, cell in sample.split(grouping.labels):
            yield grouping.cells[label], cell


def _refuse_too_many(table: Table, path: str) -> None:
    count = 0
    for sample in (*table.outcomes.values(), *table.scores.values()):
        packs = table.pack_of[sample.rows].astype(np.int64)
        for cells in (np.zeros_like(sample.rows), *(grouping.labels[sample.rows] for grouping in table.groupings)):
            count += len(np.unique(cells))
            if len(table.packs) > 1:
                count += len(np.unique((packs * table.size + cells)[packs >= 0]))
        if count > MAX_ESTIMATES:
            message = f"would give over {MAX_ESTIMATES:,} estimates; give --by fewer keys, or keys with fewer values"
            raise Refused(Diagnostic(_CODE, message, path=path))


def _pooling_warning(packs: Sequence[str], written: Path) -> Diagnostic:
    message = (
        f"the figures that name no pack mix the rows of {first_few(packs, 10)}, "
        "whose metrics may share only a name; use each pack's own figures"
    )
    return Diagnostic("packs_pooled", message, "warning", str(written))
