"""The bias-corrected and accelerated (BCa) bootstrap interval of a mean.

scipy's `bootstrap` draws other resamples from a seed than touchstone-dqi does, and its jackknife takes quadratic time.
"""

import random
from statistics import NormalDist

import numpy as np

from touchstone.evaluation.estimates.sums import Floats, for_exact_sums, mean, total

CONFIDENCE = 0.95
# This many draws at a time stay in the processor's cache.
_BLOCK = 1 << 15
_NORMAL = NormalDist()


def bca(values: Floats, seed: int, resamples: int) -> tuple[float, float, float]:
    """The mean, and the interval's two ends. The same values in the same order give the same interval."""
    point = mean(values)
    if values.min() == values.max():
        return point, point, point
    means = np.sort(resample_means(values, seed, resamples))
    below = int(np.searchsorted(means, point))
    if below in (0, resamples):
        return point, float(means[0]), float(means[-1])
    bias, acceleration = _NORMAL.inv_cdf(below / resamples), _acceleration(values - point)

    def end(share: float) -> float:
        shifted = bias + _NORMAL.inv_cdf(share)
        corrected = _NORMAL.cdf(bias + shifted / (1 - acceleration * shifted))
        return float(means[min(int(corrected * resamples), resamples - 1)])

    tail = (1 - CONFIDENCE) / 2
    return point, end(tail), end(1 - tail)


def resample_means(values: Floats, seed: int, resamples: int) -> Floats:
    """Every draw is the value at `int(random() * size)`, from the stream of Python's `random.Random(seed)`."""
    *words, position = random.Random(seed).getstate()[1]
    # numpy promises never to change this class's stream, and Python promises the same of `random()`.
    stream = np.random.RandomState(0)
    stream.set_state(("MT19937", np.array(words, np.uint32), position, 0, 0.0))
    size, pairs = len(values), for_exact_sums(values)
    sums = np.zeros(resamples, np.complex128)
    # A block is several whole resamples, or a part of one.
    at_once = max(1, _BLOCK // size)
    for first in range(0, resamples, at_once):
        block = sums[first : first + at_once]
        for drawn in range(0, size, _BLOCK):
            draws = stream.random_sample((len(block), min(_BLOCK, size - drawn)))
            draws *= size
            block += pairs.take(draws.astype(np.intp)).sum(axis=1)
    return total(sums) / size


def _acceleration(deviations: Floats) -> float:
    """For a mean, the jackknife's skewness equals that of the values, so none need be left out in turn."""
    scaled = deviations / np.abs(deviations).max()
    squares = scaled * scaled
    return float((squares * scaled).sum() / (6 * squares.sum() ** 1.5))
