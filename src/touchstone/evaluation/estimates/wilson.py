"""Wilson's score interval for a rate."""

from math import sqrt

# Rounded, as the file format records it.
Z_95 = 1.96


def wilson(rate: float, size: float, z: float = Z_95) -> tuple[float, float]:
    """`size` is the effective sample size. It need not be whole, which rules out scipy's `binomtest`."""
    shrink = 1 + z * z / size
    middle = (rate + z * z / (2 * size)) / shrink
    reach = z * sqrt(rate * (1 - rate) / size + z * z / (4 * size * size)) / shrink
    return max(0.0, middle - reach), min(1.0, middle + reach)
