"""A lower bound on an acceptance rate that may be looked at after every verdict.

An ordinary confidence bound is wrong sooner or later if it is tried often enough. This one compares a rate with the
average of all higher rates, by their likelihoods. If the true rate is no higher, that ratio is a supermartingale, so
by Ville's inequality the chance that it ever reaches 20 is at most 1 in 20.
"""

_ODDS = 20
_NEGLIGIBLE = 1e-12


def clears(accepted: int, declined: int, rate: float) -> bool:
    """Whether the verdicts show that the true rate is above `rate`."""
    # The integral over the higher rates is a finite sum, in which each term follows from the one before.
    ratio = term = 1 / (declined + 1)
    for step in range(accepted):
        if ratio >= _ODDS or term < _NEGLIGIBLE:
            break
        term *= (accepted - step) / (declined + 2 + step) * (1 - rate) / rate
        ratio += term
    return ratio >= _ODDS


def lower_bound(accepted: int, declined: int) -> float:
    """The highest whole percentage that the verdicts clear, as a fraction."""
    return next((percent / 100 for percent in range(99, 0, -1) if clears(accepted, declined, percent / 100)), 0)


def acceptances_needed(accepted: int, declined: int, rate: float) -> int:
    """How many more acceptances in a row would show that the true rate is above `rate`."""
    more = 0
    while not clears(accepted + more, declined, rate):
        more += 1
    return more
