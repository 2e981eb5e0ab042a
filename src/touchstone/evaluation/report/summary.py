"""The first page: what was tested, what came out, how sure that is, and what it cost."""

from collections import Counter
from collections.abc import Iterator, Sequence

from reportlab.platypus import Flowable

from touchstone.core.sanitize import counted
from touchstone.evaluation.estimates.schema import Estimate
from touchstone.evaluation.report import colours, figures, layout, systems, words
from touchstone.evaluation.report.contents import Contents
from touchstone.evaluation.report.practices import Finding

MOST_GRADES = 4
_MOST_FIGURES, _MOST_OVERALL = 12, 8
_SOURCES_OF_ERROR = {
    "marking": "mistakes in marking",
    "item_selection": "items that are unlike real use",
    "item_leakage": "a system having seen the items before",
    "endpoint_identity": "another system answering than the one named",
}


def title_of(contents: Contents) -> str:
    return contents.lock.plan_name if contents.lock else "An evaluation without a plan"


def shows_all_figures(contents: Contents) -> bool:
    return not contents.comparison and 0 < len(contents.figures) <= _MOST_FIGURES


def first_page(contents: Contents, findings: Sequence[Finding]) -> list[Flowable]:
    comparison = contents.comparison
    headline = [systems.headline(comparison), systems.trust(comparison)] if comparison else _headline(contents)
    caveats = " ".join(comparison.caveats) if comparison else ""
    statuses = Counter(finding.status for finding in findings)
    practices = (
        f"Reporting practices, listed at the end: {statuses['met']} met, {statuses['not met']} not met, "
        f"{statuses['not applicable']} not applicable. This report claims no conformance with any standard."
    )
    return [
        layout.text("EVALUATION REPORT", layout.NOTE),
        layout.text(title_of(contents), layout.TITLE, limit=90),
        _seal(contents),
        layout.callout([layout.text(" ".join(headline), layout.LEAD)], colours.BLUE),
        *([layout.callout([layout.text(caveats)], colours.AMBER)] if caveats else ()),
        *layout.short_section("What was tested", *([systems.tested(comparison)] if comparison else _tested(contents))),
        *layout.short_section("What came out"),
        *(systems.results(comparison) if comparison else _results(contents)),
        *layout.short_section("How sure that is", *_certainty(contents)),
        *layout.short_section("What it cost", *_spending(contents)),
        layout.text(practices, layout.SPACED_NOTE),
    ]


def _seal(contents: Contents) -> Flowable:
    if not contents.verification:
        warning = "Not verified: this folder is not sealed, so nothing shows that its files are unchanged."
        return layout.callout([layout.text(warning, layout.LEAD, colours.AMBER)], colours.AMBER)
    if not contents.verified:
        warning = (
            "This bundle FAILED verification: its files are not those that were sealed. Do not rely on its figures."
        )
        return layout.callout([layout.text(warning, layout.LEAD, colours.RED)], colours.RED)
    manifest = contents.verification.manifest
    sealed = f"{counted(len(manifest.files), 'file')}, sealed on {words.name(manifest.sealed_utc.split('T')[0])}"
    verified = f"Verified: every file matches the bundle's manifest ({sealed})."
    if contents.verification.problems:
        return layout.text(f"{verified} The check gave warnings; see the next page.", layout.CELL, colours.AMBER)
    return layout.text(verified, layout.CELL, colours.GREEN)


def _overall(contents: Contents) -> list[Estimate]:
    """Rates before means. A pooled figure mixes things that were measured apart, so it is left for the detail."""
    whole = [each for each in contents.figures if not each.stratum]
    unpooled = [each for each in whole if each.pack_id is not None]
    return sorted(unpooled or whole, key=lambda each: each.k is None)


def _headline(contents: Contents) -> Iterator[str]:
    overall = _overall(contents)
    if not contents.estimates or not overall:
        yield "This bundle has no overall estimates, so it gives no overall result."
    elif (first := overall[0]).point is not None:
        name, value = figures.label(first.metric, first.pack_id, contents.estimates), figures.shown(first, first.point)
        kind = "mean" if first.k is None else "rate"
        yield f"The {kind} of “{name}” was {value}, with a likely range of {figures.interval(first)}."
        if len(overall) > 1:
            yield f"The bundle has {counted(len(overall) - 1, 'more overall figure')}."
    if (card := contents.scorecard) and card.indicators:
        grades = Counter(map(figures.grade_of, card.indicators))
        tallies = [f"{amount:,} {'is' if amount == 1 else 'are'} “{grade}”" for grade, amount in grades.items()]
        if len(card.indicators) == 1:
            yield f"The grade is “{next(iter(grades))}”."
        else:
            yield f"Of {len(card.indicators):,} grades, {words.listed(tallies, 6)}."


def _tested(contents: Contents) -> Iterator[str]:
    if lock := contents.lock:
        names = list(dict.fromkeys(name for pack in lock.packs for name in pack.systems.values()))
        packs = [pack.id for pack in lock.packs]
        subject = f"The system{'s' * (len(names) > 1)} {words.quoted(*names)}" if names else "An unnamed system"
        yield f"{subject} {'were' if len(names) > 1 else 'was'} tested with {counted(len(packs), 'pack')} of test"
        yield f"items ({words.listed(packs)}), under {words.plain(lock.access_tier)} access."
    else:
        yield "The bundle has no frozen plan, so it does not say which system was tested."
    if estimates := contents.estimates:
        groups = f", which are also broken down by {words.listed(estimates.grouped_by)}" if estimates.grouped_by else ""
        yield f"The figures rest on {counted(estimates.items, 'result')}{groups}."


def _results(contents: Contents) -> Iterator[Flowable]:
    if contents.estimates and shows_all_figures(contents):
        yield from figures.grouped_table(contents.estimates)
        yield layout.text(figures.SCALES, layout.SPACED_NOTE)
    elif contents.estimates and (overall := _overall(contents)):
        yield from figures.figure_table(contents.estimates, overall[:_MOST_OVERALL])
        yield layout.text(f"{figures.SCALES} The other figures follow this page.", layout.SPACED_NOTE)
    elif contents.figures:
        yield layout.text("The bundle has figures only for groups. They follow this page.")
    else:
        yield layout.text("Nothing has been estimated. The command “touchstone eval estimate” works the figures out.")
    if card := contents.scorecard:
        yield layout.text(figures.describe_levels(card))
        yield from figures.grade_table(card, contents.figures, MOST_GRADES, "the table of all grades")
    else:
        yield layout.text("No score card was applied, so there are no grades.")


def _certainty(contents: Contents) -> Iterator[str]:
    if contents.comparison:
        yield from systems.certainty(contents.comparison)
    elif contents.figures:
        yield "Each interval shows how far chance in the sample could have moved its figure."
        yield "About 95 of 100 such intervals hold the true value."
    else:
        yield "Without estimates there are no intervals."
    if contents.unmeasured:
        sources = [_SOURCES_OF_ERROR.get(source) or words.plain(source) for source in contents.unmeasured]
        yield f"The intervals do not allow for {words.listed(sources, 5, 'or')}."
    if estimates := contents.estimates:
        violated = [each for each in estimates.assumptions if each.result == "violated"]
        if names := [figures.label(each.metric or each.name, each.pack_id, estimates) for each in violated]:
            quoted = words.quoted(*names, most=2)
            yield f"Take care with {quoted}: a check of the method's assumptions failed, so the interval may mislead."
    if contents.had_failures:
        yield "Part of the run failed, so results may be missing; the bundle's ledger says which."
    if contents.environment and contents.environment.egress_enforced is False:
        yield "The packs' limits on network access were not enforced."


def _spending(contents: Contents) -> Iterator[str]:
    cost = contents.cost
    if contents.comparison:
        yield from systems.spending(contents.comparison)
    elif not cost:
        yield "The bundle does not record what the run took or spent."
    if not cost:
        return
    yield f"The work took {words.duration(cost.wall_seconds)} in all."
    if not contents.comparison:
        for pack in cost.packs[:3]:
            part = f", on only {pack.items_costed:,} of its {pack.items:,} results" * (pack.items_costed < pack.items)
            spent = f"reported {words.totals(pack.totals, 4)}{part}" if pack.totals else "did not say what it spent"
            yield f"The pack {words.quoted(pack.pack_id)} {spent}."
        if len(cost.packs) > 3:
            yield "The other packs' costs follow this page."
