"""Finds the figure that a card refers to, in one run's estimates."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist
from typing import Any

from touchstone.core.sanitize import first_few
from touchstone.evaluation.bundles.folder import Folder
from touchstone.evaluation.estimates.schema import Estimate, Estimates
from touchstone.evaluation.estimates.wilson import Z_95, wilson
from touchstone.evaluation.grades.schema import Measured, MetricRef

# The built-in pack has a row for this outcome only where a system called a repair ready and proven.
TRUSTED = "resolved_when_ready_and_proven"
_BUILT_IN_OUTCOMES = (TRUSTED, "resolved", "proven", "ready")


class NoFigure(Exception):
    def __init__(self, message: str, code: str = "metric_not_found") -> None:
        super().__init__(message)
        self.code = code


@dataclass(frozen=True)
class Figures:
    """`label` names the run in a message. `summary_only` and `built_in` hold packs' ids."""

    label: str
    folder: Folder
    estimates: Estimates
    plan_sha256: str | None
    summary_only: frozenset[str]
    built_in: frozenset[str]

    def measure(self, ref: MetricRef) -> Measured:
        """For a `paired_difference`, this run's side of it."""
        if ref.pack_id in self.built_in and ref.name in _BUILT_IN_OUTCOMES and self._has_no_rows(ref):
            return self._measured(ref, value=None, n=0)
        self._check_pack(ref)
        if ref.source == "calibration":
            for curve in self.estimates.calibration:
                if (curve.metric, curve.pack_id) == (ref.name, ref.pack_id):
                    return self._measured(ref, value=curve.ece, n=curve.n)
            raise self._lacks("calibration", ref, "the pack declares it, or `estimate --calibrate` asks for it")
        if ref.source == "replicate_variance":
            for runs in self.estimates.replicate_variance:
                if (runs.metric, runs.pack_id) == (ref.name, ref.pack_id):
                    return self._measured(ref, value=runs.spread, n=sum(rows for _, rows in runs.rates.values()))
            raise self._lacks("replicate variance", ref, "that needs an outcome with two replicates or more")
        cell = self._worst(ref) if ref.source == "worst_stratum" else self.estimate(ref)
        interval = {} if cell.point is None else {"low": cell.low, "high": cell.high}
        return self._measured(ref, value=cell.point, n=cell.n, stratum=cell.stratum, **interval)

    def estimate(self, ref: MetricRef) -> Estimate:
        cells = self._cells(ref)
        if found := next((cell for cell in cells if cell.stratum == ref.stratum), None):
            return found
        known = (
            first_few([stratum_text(cell.stratum) for cell in cells if cell.stratum], 8) or "none; use `estimate --by`"
        )
        advice = f"its strata: {known}" if cells else self._metrics_advice(ref)
        raise self._lacks(f"estimate at {stratum_text(ref.stratum)}" if ref.stratum else "estimate", ref, advice)

    def _has_no_rows(self, ref: MetricRef) -> bool:
        """A stratum that was never estimated, such as a misspelt one, is the card's fault and not this."""
        if not (cells := self._cells(ref)):
            return True
        is_known = any(cell.stratum == ref.stratum for cell in self.estimates.estimates)
        return is_known and all(cell.stratum != ref.stratum for cell in cells)

    def _worst(self, ref: MetricRef) -> Estimate:
        """The weakest cell that is large enough. Its interval is widened, as it was chosen for being extreme."""
        if not self._cells(ref):
            raise self._lacks("estimate", ref, self._metrics_advice(ref))
        cells = self._comparable([cell for cell in self._cells(ref) if cell.stratum], ref)
        ranked = [(cell.point, cell) for cell in cells if cell.n >= ref.min_n and cell.point is not None]
        if not ranked:
            largest = max(cell.n for cell in cells)
            raise self._lacks(f"stratum with {ref.min_n} rows", ref, f"the largest has {largest}; lower `min_n`")
        sign = 1 if ref.higher_is_better else -1
        point, worst = min(ranked, key=lambda entry: (sign * entry[0], sorted(entry[1].stratum.items())))
        if worst.k is None:
            message = f"{ref.name!r} is a score, and only a rate's interval can be widened for being the worst"
            raise NoFigure(f"{message}; grade a named `stratum` instead", "estimate_error")
        size = worst.parameters.get("effective_n", worst.n)
        if not isinstance(size, int | float) or not 1e-9 < size < 1e18 or not 0 <= point <= 1:
            raise NoFigure(f"{self.label} has an impossible rate for {ref.name!r}; estimate again", "estimate_error")
        z = Z_95 if len(ranked) == 1 else NormalDist().inv_cdf(1 - (1 - 0.95) / (2 * len(ranked)))
        low, high = wilson(point, size, z)
        return worst.model_copy(update={"low": low, "high": high})

    def _comparable(self, cells: Sequence[Estimate], ref: MetricRef) -> Sequence[Estimate]:
        shapes = {frozenset(cell.stratum) for cell in cells}
        known = first_few(sorted(f"[{', '.join(sorted(shape))}]" for shape in shapes), 8)
        if not shapes:
            raise self._lacks("strata", ref, "run `estimate` with --by")
        if ref.keys:
            if frozenset(ref.keys) not in shapes:
                raise self._lacks(f"strata by [{', '.join(ref.keys)}]", ref, f"it has {known}; see `estimate --by`")
            return [cell for cell in cells if cell.stratum.keys() == set(ref.keys)]
        if any(coarse < fine for coarse in shapes for fine in shapes):
            raise NoFigure(f"some strata of {ref.name!r} lie inside others; set `keys` to one of {known}")
        return cells

    def _check_pack(self, ref: MetricRef) -> None:
        packs = first_few(self.estimates.packs, 12) or "none named"
        if ref.pack_id is None and self.estimates.pooled:
            raise NoFigure(f"{self.label} has several packs, which measure different things; set `pack_id` ({packs})")
        if ref.pack_id is not None and ref.pack_id not in self.estimates.packs:
            raise NoFigure(f"{self.label} has no rows of the pack {ref.pack_id!r}; its packs: {packs}")

    def _cells(self, ref: MetricRef) -> Sequence[Estimate]:
        return self._by_metric.get((ref.pack_id, ref.name), ())

    @cached_property
    def _by_metric(self) -> dict[tuple[str | None, str], list[Estimate]]:
        found = defaultdict(list)
        for cell in self.estimates.estimates:
            found[cell.pack_id, cell.metric].append(cell)
        return found

    def _metrics_advice(self, ref: MetricRef) -> str:
        return f"it has {first_few([name for pack, name in self._by_metric if pack == ref.pack_id], 12) or 'none'}"

    def _lacks(self, what: str, ref: MetricRef, advice: str) -> NoFigure:
        if ref.pack_id is None and self.estimates.packs:
            advice = f"set `pack_id` to {self.estimates.packs[0]!r}"
        pack = f"in the pack {ref.pack_id!r}" if ref.pack_id else "without a pack"
        return NoFigure(f"{self.label} has no {what} for {ref.name!r} {pack}; {advice}")

    def _measured(self, ref: MetricRef, **figure: Any) -> Measured:
        return Measured(ref=ref, summary_only=ref.pack_id in self.summary_only, **figure)


def stratum_text(stratum: dict[str, str]) -> str:
    return ", ".join(f"{key}={value}" for key, value in sorted(stratum.items()))
