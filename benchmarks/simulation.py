"""Draws many samples from a known truth, and counts how often the 95% intervals hold it."""

from collections.abc import Callable, Sequence
from math import exp
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.special import expit

from touchstone.evaluation.comparison.attempts import Attempts, ItemKey
from touchstone.evaluation.comparison.stage import compare
from touchstone.evaluation.estimates import figures
from touchstone.evaluation.estimates.sums import Floats
from touchstone.evaluation.estimates.table import Sample

SEED = 1
KINDS = ("described", "unaided")
# How to draw each kind of score, and its true mean.
SCORES: dict[str, tuple[Callable[[Generator, int], Floats], float]] = {
    "bounded": (lambda chance, size: chance.beta(5, 2, size), 5 / 7),
    "exponential": (lambda chance, size: chance.exponential(1, size), 1.0),
    "lognormal": (lambda chance, size: chance.lognormal(0, 1, size), exp(0.5)),
}
# A failed attempt costs this many times as much as a successful one.
_FAILURE_COST = 2


def wilson_coverage(rate: float, items: int, replicates: int, trials: int) -> float:
    """Items differ a great deal in difficulty, so replicates are far from independent."""
    chance, held = np.random.default_rng(SEED), 0
    for _ in range(trials):
        difficulty = chance.beta(rate, 1 - rate, (items, 1))
        estimate = figures.rate("", None, {}, _sample(chance.random((items, replicates)) < difficulty))
        held += estimate.low <= rate <= estimate.high
    return held / trials


def bca_coverage(score: str, items: int, trials: int, resamples: int = 2000) -> float:
    chance, held = np.random.default_rng(SEED), 0
    draw, truth = SCORES[score]
    for _ in range(trials):
        estimate = figures.mean("", None, {}, _sample(draw(chance, items)[:, None]), 0, resamples)
        held += estimate.low <= truth <= estimate.high
    return held / trials


def comparison_coverage(sizes: Sequence[int], gain: float, variation: float, trials: int) -> dict[str, float]:
    """On the log-odds scale, the second system gains `gain` on average, give or take `variation` by repository."""
    chance = np.random.default_rng(SEED)
    base, other = _chances(chance, [1] * 400_000, gain, variation)
    truth, counts = float((other - base).mean()), dict.fromkeys(["difference", "better", "rate", "cost"], 0)
    for _ in range(trials):
        # Many more tasks from the same repositories give the truth for the figures that speak only for those.
        many = 200
        base, other = _chances(chance, [size * many for size in sizes], gain, variation)
        results = {"base": _attempts(chance, sizes, base[::many]), "other": _attempts(chance, sizes, other[::many])}
        found = compare(results)
        overall, system, rate = found.differences[0], found.systems[1], float(other.mean())
        counts["difference"] += _holds(overall.interval, truth if len(sizes) > 1 else float((other - base).mean()))
        counts["better"] += overall.verdict == "better"
        counts["rate"] += _holds(system.resolved, rate)
        counts["cost"] += _holds(system.cost_per_resolved, (rate + _FAILURE_COST * (1 - rate)) / rate)
    return {name: count / trials for name, count in counts.items()}


def _holds(interval: Any, truth: float) -> bool:
    return interval is not None and bool(interval.low <= truth <= interval.high)


def _chances(chance: Generator, sizes: Sequence[int], gain: float, variation: float) -> tuple[Floats, Floats]:
    """Each task's chance under each system. Its two kinds share it."""
    ease = np.repeat(chance.normal(-gain / 2, 0.7, len(sizes)), sizes) + chance.normal(0, 1.5, sum(sizes))
    gains = np.repeat(chance.normal(gain, variation, len(sizes)), sizes) + chance.normal(0, 1, sum(sizes))
    return expit(ease), expit(ease + gains)


def _attempts(chance: Generator, sizes: Sequence[int], chances: Floats) -> dict[ItemKey, Attempts]:
    repositories, results = np.repeat(np.arange(len(sizes)), sizes), {}
    for task, price in enumerate(chance.lognormal(-(0.6**2) / 2, 0.6, len(chances))):
        for kind in KINDS:
            resolved = bool(chance.random() < chances[task])
            usd = price * (1 if resolved else _FAILURE_COST)
            results[ItemKey(str(repositories[task]), str(task), kind)] = Attempts(1, resolved, usd=usd)
    return results


def _sample(values: Any) -> Sample:
    """From one row of values for each item."""
    rows = np.arange(values.size, dtype=np.intc)
    return Sample(rows, rows // values.shape[1], values.ravel().astype(np.float64))


def report(trials: int) -> None:
    print("\n| True rate | Items | 1 replicate | 3 replicates | 10 replicates |\n|---|---|---|---|---|")
    for rate, items in ((0.5, 30), (0.9, 30), (0.5, 200), (0.9, 200), (0.98, 200)):
        held = (f"{wilson_coverage(rate, items, replicates, trials):.1%}" for replicates in (1, 3, 10))
        print(f"| {rate:.0%} | {items} | {' | '.join(held)} |", flush=True)
    print("\n| Score | 10 items | 30 items | 200 items |\n|---|---|---|---|")
    for score in SCORES:
        held = (f"{bca_coverage(score, items, trials):.1%}" for items in (10, 30, 200))
        print(f"| {score} | {' | '.join(held)} |", flush=True)
    print('\n| Tasks in each repository | Gain | Variation | Difference | Rate | Cost | Called "better" |')
    print("|---|---|---|---|---|---|---|")
    for sizes in ([10], [30], [15, 15], [10, 10, 10], [20, 7, 3], [70, 20, 10], [6] * 10):
        for gain, variation in ((0, 1), (0, 2.5), (3, 1)) if len(sizes) > 1 else ((0, 0), (3, 0)):
            shares = comparison_coverage(sizes, gain, variation, trials)
            held = (f"{shares[name]:.1%}" for name in ("difference", "rate", "cost", "better"))
            print(f"| {', '.join(map(str, sizes))} | {gain} | {variation} | {' | '.join(held)} |", flush=True)
