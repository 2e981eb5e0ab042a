"""One rate or one mean, with its interval. An item counts once, however often it was tried."""

from typing import Any

from touchstone.evaluation.estimates import sums
from touchstone.evaluation.estimates.bootstrap import CONFIDENCE, bca
from touchstone.evaluation.estimates.schema import Estimate
from touchstone.evaluation.estimates.table import Sample
from touchstone.evaluation.estimates.wilson import Z_95, wilson

_WILSON = "E. B. Wilson, Journal of the American Statistical Association 22 (1927), pages 209-212"
_KISH = "L. Kish, Survey Sampling (Wiley, 1965), section 8.2"
_EFRON = "B. Efron, Journal of the American Statistical Association 82 (1987), pages 171-185"


def rate(metric: str, pack: str | None, stratum: dict[str, str], sample: Sample) -> Estimate:
    point, rows, items = sums.mean(sample.means), len(sample), len(sample.means)
    size = _effective_size(sample, point)
    parameters: dict[str, Any] = {"z": Z_95, "confidence": CONFIDENCE, "effective_n": size}
    if rows > items:
        parameters |= {"items": items, "observations": rows, "design_effect": 1.0 if point in (0, 1) else rows / size}
    low, high = wilson(point, size)
    return Estimate(
        metric=metric,
        stratum=stratum,
        pack_id=pack,
        n=rows,
        k=int(sample.values.sum()),
        point=point,
        low=low,
        high=high,
        estimator="wilson_clustered" if rows > items else "wilson",
        parameters=parameters,
        reference=_KISH if rows > items else _WILSON,
    )


def mean(metric: str, pack: str | None, stratum: dict[str, str], sample: Sample, seed: int, resamples: int) -> Estimate:
    point, low, high = bca(sample.means, seed, resamples)
    sizes = {"effective_n": float(len(sample.means)), "items": len(sample.means), "observations": len(sample)}
    return Estimate(
        metric=metric,
        stratum=stratum,
        pack_id=pack,
        n=len(sample),
        point=point,
        low=low,
        high=high,
        estimator="bootstrap_bca",
        parameters={"confidence": CONFIDENCE, "resamples": resamples, "seed": seed, **sizes},
        reference=_EFRON,
    )


def _effective_size(sample: Sample, point: float) -> float:
    """How many independent trials would be as precise: no fewer than the items, and no more than the rows."""
    items = len(sample.means)
    if items in (1, len(sample)) or point in (0, 1):
        return float(items)
    spread = sums.variance(sample.means)
    return float(min(max(point * (1 - point) * items / spread, items), len(sample)) if spread else len(sample))
