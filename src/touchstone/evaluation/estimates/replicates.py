"""How much an outcome changes when the same items are tried again."""

import statistics
from math import fsum

import numpy as np

from touchstone.evaluation.estimates import sums
from touchstone.evaluation.estimates.schema import ReplicateVariance, VarianceComponents
from touchstone.evaluation.estimates.table import Sample, Table

_REFERENCE = "NIST AI 800-3, appendix A.3, equation 22"


def replicate_variance(metric: str, pack: str | None, sample: Sample, table: Table) -> ReplicateVariance | None:
    """None unless the outcome was seen in two replicates or more."""
    replicate = table.replicate_of[sample.rows]
    rows, successes = np.bincount(replicate), np.bincount(replicate, sample.values)
    counts = {table.replicates[each]: (int(successes[each]), int(rows[each])) for each in np.flatnonzero(rows)}
    if len(counts) < 2:
        return None
    rates = [k / n for k, n in counts.values()]
    repeated = np.minimum.reduceat(replicate, sample.starts) != np.maximum.reduceat(replicate, sample.starts)
    return ReplicateVariance(
        metric=metric,
        pack_id=pack,
        rates=counts,
        mean=statistics.fmean(rates),
        sd=statistics.stdev(rates),
        spread=max(rates) - min(rates),
        repeated_items=int(repeated.sum()),
        unstable_items=int((repeated & (sample.means > 0) & (sample.means < 1)).sum()),
        components=_components(sample),
    )


def _components(sample: Sample) -> VarianceComponents | None:
    """A one-way analysis of variance, by the method of moments."""
    items = len(sample.means)
    if items in (1, len(sample)):
        return None
    successes = np.add.reduceat(sample.values, sample.starts)
    within = fsum(successes * (sample.trials - successes) / sample.trials) / (len(sample) - items)
    trials = len(sample) / items
    completion = within / trials
    item = max(0.0, sums.variance(sample.means) - completion)
    return VarianceComponents(
        completion=completion, item=item, total=completion + item, trials=trials, items=items, reference=_REFERENCE
    )
