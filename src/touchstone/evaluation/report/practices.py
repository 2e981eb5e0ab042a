"""What a bundle holds against each practice of reporting an evaluation."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from touchstone.core.sanitize import counted
from touchstone.evaluation.report import words
from touchstone.evaluation.report.contents import Contents

Status = Literal["met", "not met", "not applicable"]
_Answer = tuple[Status, str]
_NO_FIGURES: _Answer = ("not met", "The bundle has no estimates.")


@dataclass(frozen=True)
class Finding:
    """`reference` is the practice's number in NIST AI 800-2, if it has one."""

    id: str
    reference: str | None
    practice: str
    status: Status
    detail: str


def _intervals(contents: Contents) -> _Answer:
    if not contents.figures:
        return _NO_FIGURES
    if not all(figure.estimator for figure in contents.figures):
        return "not met", "A figure does not name its method."
    methods = words.listed(sorted({figure.estimator for figure in contents.figures}))
    return "met", f"estimates.json has {counted(len(contents.figures), 'figure')}, with intervals from {methods}."


def _variation(contents: Contents) -> _Answer:
    if not contents.estimates or not contents.estimates.uncertainty:
        return "not met", "The bundle does not list its sources of error."
    unmeasured = words.listed([words.plain(source) for source in contents.unmeasured], 6)
    named = f" Listed without a size: {unmeasured}." if unmeasured else ""
    if not contents.estimates.replicate_variance:
        return "not met", f"No outcome was repeated, so variation between runs is mixed with that between items.{named}"
    repeated = counted(len(contents.estimates.replicate_variance), "outcome")
    return "met", f"Variation between runs is recorded for {repeated}.{named}"


def _items(contents: Contents) -> _Answer:
    if not contents.has_items:
        return "not met", "There is no items.jsonl, so nobody can work the figures out again."
    return "met", "The bundle has items.jsonl, the file of single results."


def _costs(contents: Contents) -> _Answer:
    if not contents.cost or not contents.cost.packs:
        return "not met", "The bundle does not record what each pack took or spent."
    if short := [pack.pack_id for pack in contents.cost.packs if not 0 < pack.items <= pack.items_costed]:
        return "not met", f"The time is recorded, but costs are missing from results of {words.listed(short)}."
    return "met", "environment.json has each pack's time and totals, and every result has a cost."


def _images(contents: Contents) -> _Answer:
    if not contents.lock or not contents.lock.packs:
        return "not met", "No frozen plan says which code ran."
    if local := [pack.id for pack in contents.lock.packs if "/" not in pack.image]:
        return "not met", f"The plan pins the code of {words.listed(local)}, but names no registry to get it from."
    return "met", "The plan pins each image by its digest in a registry. Whether it is still there was not checked."


def _claims(contents: Contents) -> _Answer:
    if not (card := contents.scorecard):
        return "not applicable", "The bundle has no grades."
    verdicts = Counter(indicator.verdict for indicator in card.indicators)
    return "met", (
        f"The grades are for {words.plain(card.access_tier)} access: {verdicts['graded']} awarded, "
        f"{verdicts['indeterminate']} left open because of an interval, and {verdicts['ungraded']} not given."
    )


def _estimand(contents: Contents) -> _Answer:
    if not contents.figures:
        return _NO_FIGURES
    if not all(figure.reference for figure in contents.figures):
        return "not met", "A figure cites no source for its method."
    return "met", "Each figure is stored with its metric, its group, its method and a citation."


def _assumptions(contents: Contents) -> _Answer:
    if not contents.estimates or not contents.estimates.assumptions:
        return "not met", "The bundle does not say what its methods assume."
    results = Counter(assumption.result for assumption in contents.estimates.assumptions)
    return "met", (
        f"Recorded: {results['consistent']} consistent with the data, {results['violated']} violated, "
        f"and {results['not checked']} not checked."
    )


def _constructs(contents: Contents) -> _Answer:
    if not contents.estimates:
        return _NO_FIGURES
    if contents.estimates.pooled:
        return "not met", f"estimates.json also has figures that pool {words.listed(contents.estimates.packs)}."
    return "met", "No figure pools the results of several packs."


def _movement(contents: Contents) -> _Answer:
    card = contents.scorecard
    measured = (each for indicator in (card.indicators if card else ()) for each in indicator.measured)
    changes = [each.difference for each in measured if each.difference]
    if unpaired := [change for change in changes if change.comparison != "paired"]:
        return "not met", f"A change could not be measured item by item. {words.sentence(unpaired[0].reason)}"
    if changes:
        return "met", f"Measured item by item: {counted(len(changes), 'change')}."
    if card and card.prior_plan_sha256:
        return "not met", "An earlier bundle was given, but no grade uses a paired difference from it."
    return "not applicable", "No earlier bundle was given for grading."


_PRACTICES: tuple[tuple[str, str | None, str, Callable[[Contents], _Answer]], ...] = (
    ("uncertainty_reported", "3.1.3", "Figures come with intervals, from a stated method", _intervals),
    ("variation_decomposed", "3.1.4", "Each source of error is sized, or listed as unsized", _variation),
    ("item_results", "3.2.2", "The result of each item is kept", _items),
    ("costs_recorded", "3.2.3", "Time and spending are on record", _costs),
    ("code_and_image", "3.2.5", "A reader can get the exact code that ran", _images),
    ("claims_qualified", "3.3", "Grades go no further than the evidence", _claims),
    ("estimand_named", None, "Each figure says what it estimates, and cites its method", _estimand),
    ("assumption_checks", None, "Assumptions are listed, with the result of any check", _assumptions),
    ("constructs_separated", None, "Different packs' results are kept apart", _constructs),
    ("paired_difference", None, "Change since an earlier run is measured item by item", _movement),
)


def assess(contents: Contents) -> list[Finding]:
    return [Finding(name, reference, practice, *check(contents)) for name, reference, practice, check in _PRACTICES]
