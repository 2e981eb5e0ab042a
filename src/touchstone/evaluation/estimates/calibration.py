"""Whether a system's stated confidence matches how often it is right."""

from collections.abc import Mapping
from functools import reduce
from operator import add

import numpy as np

from touchstone.core.sanitize import first_few
from touchstone.evaluation.estimates import figures
from touchstone.evaluation.estimates.schema import Calibration, CalibrationBin, Estimate
from touchstone.evaluation.estimates.sums import Floats, mean
from touchstone.evaluation.estimates.table import Sample
from touchstone.evaluation.problems import Diagnostic, Refused

BINS = 10
CONFIDENT = 0.9
_REFERENCE = "M. P. Naeini, G. F. Cooper and M. Hauskrecht, AAAI 2015, pages 2901-2907"


def calibrate(
    metric: str, pack: str | None, outcomes: Mapping[str, Sample], confidence: Floats, path: str
) -> tuple[Calibration, Estimate]:
    """The expected calibration error, and the rate of answers that were confident and wrong."""
    whose = f" of the pack {pack}" if pack else ""
    if metric not in outcomes:
        choice = f"choose from {first_few(list(outcomes), 20)}" if outcomes else "they have none at all"
        message = f'no row{whose} has the outcome "{metric}", so it cannot be calibrated; {choice}'
        raise Refused(Diagnostic("estimate_error", message, path=path, subject=pack))
    scored = outcomes[metric].only(~np.isnan(confidence[outcomes[metric].rows]))
    if not scored:
        message = f'no row{whose} has both "{metric}" and a confidence, so it cannot be calibrated; add the confidence'
        raise Refused(Diagnostic("estimate_error", message, path=path, subject=pack))
    stated = confidence[scored.rows]
    bins = _bins(stated, scored.values)
    # Not `sum`, whose rounding changed in Python 3.12.
    error = reduce(add, (each.n / len(scored) * abs(each.accuracy - each.mean_confidence) for each in bins))
    curve = Calibration(
        metric=metric,
        pack_id=pack,
        n=len(scored),
        ece=error,
        unscored=len(outcomes[metric]) - len(scored),
        bins=bins,
        parameters={"bins": BINS},
        reference=_REFERENCE,
    )
    wrong = Sample(scored.rows, scored.items, ((stated >= CONFIDENT) & (scored.values == 0)).astype(np.float64))
    estimate = figures.rate(f"confident_and_wrong({metric})", pack, {}, wrong)
    estimate.parameters["threshold"] = CONFIDENT
    return curve, estimate


def _bins(stated: Floats, right: Floats) -> list[CalibrationBin]:
    bin_of = np.minimum((stated * BINS).astype(np.intp), BINS - 1)
    return [
        CalibrationBin(
            low=number / BINS,
            high=(number + 1) / BINS,
            n=int(inside.sum()),
            mean_confidence=mean(stated[inside]),
            accuracy=mean(right[inside]),
        )
        for number in range(BINS)
        if (inside := bin_of == number).any()
    ]
