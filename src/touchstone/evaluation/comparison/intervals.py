"""Intervals for results that come in clusters: a task's two kinds, and a repository's tasks."""

from bisect import bisect_left
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from math import exp, log, sqrt
from typing import Self

import numpy as np
from scipy import special

from touchstone.evaluation.comparison.schema import Cost, Interval
from touchstone.evaluation.estimates.sums import Floats
from touchstone.evaluation.estimates.wilson import wilson

ALPHA = 0.05
POWER = 0.8
MOST_NEEDED = 100_000


@dataclass(frozen=True)
class Clusters:
    """Each cluster's sum over its items, and how many items it has."""

    sums: Floats
    sizes: Floats

    @classmethod
    def of(cls, values: Iterable[tuple[object, float]]) -> Self:
        """From each item's cluster and value."""
        numbers: dict[object, int] = {}
        labels, weights = zip(*((numbers.setdefault(key, len(numbers)), value) for key, value in values), strict=True)
        return cls(np.bincount(labels, weights).astype(np.float64), np.bincount(labels).astype(np.float64))

    def __len__(self) -> int:
        return len(self.sums)

    @property
    def mean(self) -> float:
        return float(self.sums.sum() / self.sizes.sum())

    @property
    def effective(self) -> float:
        """How many clusters of equal size these are worth."""
        return float(self.sizes.sum() ** 2 / (self.sizes**2).sum())

    @property
    def residuals(self) -> Floats:
        return (self.sums - self.mean * self.sizes) / float(self.sizes.sum())

    @property
    def error(self) -> float:
        """The mean's standard error, for two clusters or more."""
        return sqrt(float((self.residuals**2).sum()) * len(self) / (len(self) - 1))

    @property
    def jackknife_error(self) -> float:
        """The larger standard error that leaving out each cluster in turn gives. It suits few, uneven clusters."""
        without = (self.sums.sum() - self.sums) / (self.sizes.sum() - self.sizes)
        return sqrt(float(((without - self.mean) ** 2).sum()))

    def with_a_win_and_a_loss(self) -> Self:
        """Two more clusters of the mean size, so that results which all agree still leave some doubt."""
        size = float(self.sizes.mean())
        return type(self)(np.append(self.sums, [size, -size]), np.append(self.sizes, [size, size]))


def over_tasks(tasks: Clusters, alpha: float = ALPHA) -> Interval:
    """A paired difference in the tested repositories: Bonett and Price's interval, with tasks as its pairs."""
    if len(tasks) == 1:
        return Interval(point=tasks.mean, low=-1, high=1)
    padded = tasks.with_a_win_and_a_loss()
    reach = _t(len(tasks) - 1, alpha) * padded.error
    return _difference(tasks.mean, padded.mean - reach, padded.mean + reach)


def over_repositories(tasks: Clusters, repositories: Clusters, alpha: float = ALPHA) -> Interval:
    """A paired difference in repositories like these. A few can agree by luck, so it includes `over_tasks`."""
    tested = over_tasks(tasks, alpha)
    if len(repositories) == 1:
        return tested
    reach = _t(min(len(repositories) - 1, repositories.effective), alpha) * repositories.jackknife_error
    return _difference(tested.point, min(tested.low, tested.point - reach), max(tested.high, tested.point + reach))


def rate(tasks: Clusters) -> Interval:
    """Wilson's interval, at an effective size between the tasks' and the items'."""
    point, size = tasks.mean, tasks.effective
    if len(tasks) > 1 and tasks.error:
        size = min(max(point * (1 - point) / tasks.error**2, size), float(tasks.sizes.sum()))
    low, high = wilson(point, size)
    return Interval(point=point, low=min(low, point), high=max(high, point))


def cost_per_resolved(costs: Clusters, resolved: Clusters) -> Cost:
    """Joins the intervals of the mean cost and of the rate on a log scale, allowing for their correlation.

    A bootstrap would divide by zero in the many resamples of a small run that resolve nothing.
    """
    point = costs.mean / resolved.mean
    if len(costs) == 1 or not point:
        return Cost(point=point, low=None, high=None)
    cost_reach, share = _t(len(costs) - 1, ALPHA) * costs.error / costs.mean, rate(resolved)
    scale = sqrt(float((costs.residuals**2).sum() * (resolved.residuals**2).sum()))
    correlation = float((costs.residuals * resolved.residuals).sum()) / scale if scale else 0.0

    def reach(rate_reach: float) -> float:
        return sqrt(max(0.0, cost_reach**2 + rate_reach**2 - 2 * correlation * cost_reach * rate_reach))

    down, up = reach(log(share.high / share.point)), reach(log(share.point / share.low))
    return Cost(point=point, low=point * exp(-down), high=point * exp(up))


def tasks_needed(tasks: Clusters, alpha: float) -> int | None:
    """How many in all would show a difference of the size seen, four times in five."""
    padded = tasks.with_a_win_and_a_loss()
    return _needed(tasks, alpha, lambda count: padded.error * sqrt(len(padded) / count))


def repositories_needed(repositories: Clusters, alpha: float) -> int | None:
    error = repositories.jackknife_error
    return _needed(repositories, alpha, lambda count: error * sqrt((len(repositories) - 1) / (count - 1)))


def _needed(seen: Clusters, alpha: float, error_with: Callable[[int], float]) -> int | None:
    def enough(count: int) -> bool:
        return (_t(count - 1, alpha) + float(special.stdtrit(count - 1, POWER))) * error_with(count) < abs(seen.mean)

    counts = range(len(seen) + 1, MOST_NEEDED + 1)
    first = bisect_left(counts, True, key=enough)
    return counts[first] if first < len(counts) else None


def _t(freedom: float, alpha: float) -> float:
    return float(special.stdtrit(freedom, 1 - alpha / 2))


def _difference(point: float, low: float, high: float) -> Interval:
    return Interval(point=point, low=max(-1.0, min(low, point)), high=min(1.0, max(high, point)))
