"""What the intervals leave out, and what they assume."""

from collections.abc import Sequence
from math import fsum, sqrt
from typing import TYPE_CHECKING

from touchstone.core.lazy import LazyModule
from touchstone.core.sanitize import first_few
from touchstone.evaluation.estimates.schema import (
    Assumption,
    Estimate,
    ReplicateVariance,
    Uncertainty,
    UncertaintyComponent,
)
from touchstone.evaluation.estimates.wilson import Z_95

if TYPE_CHECKING:
    from scipy import special
else:
    special = LazyModule("scipy.special")

_ALPHA = 0.05
_PEARSON = "K. Pearson, Philosophical Magazine 50 (1900), pages 157-175"
_STEADY = "An item's chance of success is the same every time that it is tried"
_UNMEASURED = {
    "marking": "nothing here shows how often an outcome was marked wrongly",
    "item_selection": "nothing here shows that these items resemble real work",
    "item_leakage": "nothing here shows whether the system had met these items before",
    "endpoint_identity": "nothing here shows that the answers came from the system in the plan",
}


def uncertainties(estimates: Sequence[Estimate], replicates: Sequence[ReplicateVariance]) -> list[Uncertainty]:
    """One for each figure of a whole sample."""
    splits = {(each.pack_id, each.metric): each.components for each in replicates}
    unmeasured = [
        UncertaintyComponent(source=source, magnitude="unquantified", method=why) for source, why in _UNMEASURED.items()
    ]
    found = []
    for estimate in (each for each in estimates if not each.stratum):
        # A score may have the name of an outcome.
        if estimate.k is not None and (split := splits.get((estimate.pack_id, estimate.metric))):
            measured = [
                UncertaintyComponent(
                    source=f"{name}_sampling",
                    magnitude=sqrt(variance / split.items),
                    method=f"the {name} part of the variance among {split.items} items ({split.estimator})",
                    reference=split.reference,
                )
                for name, variance in (("completion", split.completion), ("item", split.item))
            ]
        else:
            measured = [
                UncertaintyComponent(
                    source="sampling",
                    magnitude=(estimate.high - estimate.low) / 2 / Z_95,
                    method=f"the {estimate.estimator} interval's width, divided by twice {Z_95}",
                    reference=estimate.reference,
                )
            ]
        components = measured + unmeasured
        found.append(
            Uncertainty(metric=estimate.metric, pack_id=estimate.pack_id, point=estimate.point, components=components)
        )
    return found


def assumptions(replicates: Sequence[ReplicateVariance]) -> list[Assumption]:
    def unchecked(name: str, statement: str, finding: str) -> Assumption:
        return Assumption(name=name, statement=statement, result="not checked", finding=finding)

    steady = [_steadiness(each) for each in replicates]
    return [
        unchecked("unidimensional", "All the items in a figure test the same ability", "no model of ability is fitted"),
        *(steady or [unchecked("functional_form", _STEADY, "no outcome was seen in two replicates")]),
        unchecked(
            "independent_items",
            "One item's result says nothing about another's",
            "the estimates do not know which items are related",
        ),
    ]


def _steadiness(variance: ReplicateVariance) -> Assumption:
    """Pearson's test of whether all replicates have one rate."""
    counts = list(variance.rates.values())
    pooled = sum(k for k, _ in counts) / sum(n for _, n in counts)
    statistic = fsum((k - n * pooled) ** 2 / (n * pooled * (1 - pooled)) for k, n in counts) if 0 < pooled < 1 else 0.0
    p_value = float(special.chdtrc(len(counts) - 1, statistic))
    rates = first_few([f"{k / n:.1%}" for k, n in counts], 10)
    meaning = "so the system changed while it was measured" if p_value < _ALPHA else "which chance can explain"
    return Assumption(
        name="functional_form",
        statement=_STEADY,
        result="violated" if p_value < _ALPHA else "consistent",
        finding=f"the replicates' rates were {rates} (p = {p_value:.3g}), {meaning}",
        metric=variance.metric,
        pack_id=variance.pack_id,
        method="pearson_chi_square_homogeneity",
        parameters={"statistic": statistic, "df": len(counts) - 1, "p_value": p_value, "alpha": _ALPHA},
        reference=_PEARSON,
    )
