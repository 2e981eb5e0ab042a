"""The estimates as lines for a terminal."""

from collections.abc import Iterator, Mapping
from math import ceil, log10

from touchstone.evaluation.estimates.schema import Estimate, Estimates


def lines(estimates: Estimates) -> Iterator[str]:
    for estimate in estimates.estimates:
        yield f"{_name(estimate.metric, estimate.pack_id, estimate.stratum)}: {_figure(estimate)}"
    for curve in estimates.calibration:
        yield f"{_name(curve.metric, curve.pack_id, {})}: expected calibration error {curve.ece:.3f} (n={curve.n})"
    for each in estimates.replicate_variance:
        name = _name(each.metric, each.pack_id, {})
        yield (
            f"{name}: {len(each.rates)} replicates differ by up to {100 * (each.spread or 0):.1f} points, "
            f"and {each.unstable_items} of {each.repeated_items} repeated items changed their answer"
        )
        if (split := each.components) and split.total:
            yield f"{name}: more replicates can shrink {split.completion / split.total:.0%} of the variance"
    for assumption in estimates.assumptions:
        if assumption.result == "violated":
            yield f"{_name(assumption.metric or '', assumption.pack_id, {})}: {assumption.finding}"
    parts = [part for budget in estimates.uncertainty for part in budget.components]
    if left_out := dict.fromkeys(part.source for part in parts if part.magnitude == "unquantified"):
        yield f"The intervals leave out errors from: {', '.join(left_out).replace('_', ' ')}."
    unchecked = [assumption.name for assumption in estimates.assumptions if assumption.result == "not checked"]
    yield f"Assumed without a check: {', '.join(unchecked).replace('_', ' ')}."


def _name(metric: str, pack: str | None, stratum: Mapping[str, str]) -> str:
    place = [*([pack] if pack else []), *(f"{key}={value}" for key, value in stratum.items())]
    # Names come from a pack, and a line break in one could pass for another figure.
    return " ".join(f"{metric} [{', '.join(place) or 'overall'}]".split())


def _figure(estimate: Estimate) -> str:
    low, high = estimate.low, estimate.high
    if low == high:
        return f"{estimate.point:g} (no spread to make an interval from, n={estimate.n})"
    # A mean gets enough digits to tell its interval's ends apart.
    form = ".1%" if estimate.k is not None else f".{3 + ceil(log10(max(abs(low), abs(high)) / (high - low)))}g"
    return f"{estimate.point:{form}} (95% CI {low:{form}} to {high:{form}}, n={estimate.n})"
