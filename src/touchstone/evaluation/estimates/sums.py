"""Sums that round once, as `math.fsum` does, at numpy's speed.

The bootstrap counts the resamples whose mean is below the sample's. With scores such as 0.1 and 0.7 many are equal to
it, and an ordinary sum would let the order of the additions decide those.
"""

from fractions import Fraction
from math import frexp, fsum, ldexp

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Pairs = NDArray[np.complex128]


def for_exact_sums(values: Floats) -> Pairs:
    """Splits each value into a coarse real part, of which `len(values)` add up exactly, and a tiny imaginary rest."""
    coarse_limit = ldexp(1.0, frexp(float(np.abs(values).max()) * len(values))[1] + 1)
    coarse = (values + coarse_limit) - coarse_limit
    return coarse + 1j * (values - coarse)


def total(sums: Pairs) -> Floats:
    return sums.real + sums.imag


def mean(values: Floats) -> float:
    return fsum(values.data) / len(values)


def variance(values: Floats) -> float:
    """Of two values or more, computed in fractions. It is quick because items' rates take few distinct values."""
    distinct, counts = np.unique(values, return_counts=True)
    terms = [(Fraction(value), count) for value, count in zip(distinct.tolist(), counts.tolist(), strict=True)]
    first, second = (sum(value**power * count for value, count in terms) for power in (1, 2))
    return float((second - first * first / len(values)) / (len(values) - 1))
