"""The pages after the first."""

from collections.abc import Iterator, Mapping, Sequence

from reportlab.platypus import Flowable

from touchstone.core.sanitize import counted
from touchstone.evaluation.estimates.schema import ESTIMATES, Estimates, Uncertainty
from touchstone.evaluation.plans.lock import LOCK
from touchstone.evaluation.report import colours, figures, layout, summary, systems, words
from touchstone.evaluation.report.contents import Contents
from touchstone.evaluation.report.layout import Cell, cell, section, table
from touchstone.evaluation.report.practices import Finding
from touchstone.evaluation.runs.environment import ENVIRONMENT, Cost

_COLOURS = {"met": colours.GREEN, "consistent": colours.GREEN, "not met": colours.RED, "violated": colours.RED}


def later_pages(contents: Contents, findings: Sequence[Finding]) -> Iterator[Flowable]:
    if contents.verification and (problems := contents.verification.problems):
        yield from section("Warnings from verification" if contents.verified else "Why verification failed")
        rows = ((each.subject or "", layout.text(each.message, layout.CELL, limit=400)) for each in problems)
        yield from table((("File", 170), ("Finding", 329)), rows, "the output of “touchstone eval verify”", 30)
    if contents.comparison:
        yield from systems.details(contents.comparison)
    if (card := contents.scorecard) and (contents.comparison or len(card.indicators) > summary.MOST_GRADES):
        yield from section("All grades", figures.describe_levels(card))
        yield from figures.grade_table(card, contents.figures)
    if estimates := contents.estimates:
        if not summary.shows_all_figures(contents):
            yield from _figures(estimates, compared=contents.comparison is not None)
        yield from _repeats(estimates)
        yield from _calibration(estimates)
        yield from _errors(estimates, contents.unmeasured)
        yield from _assumptions(estimates)
    if contents.cost and contents.cost.packs:
        yield from _costs(contents.cost)
    yield from _record(contents)
    yield from _practices(findings)


def _figures(estimates: Estimates, *, compared: bool) -> Iterator[Flowable]:
    # A figure that pools the systems under comparison describes none of them.
    shown = [each for each in estimates.estimates if each.pack_id is not None or not compared]
    if shown:
        methods = words.listed(sorted({figure.estimator for figure in shown}))
        narrower = (
            "They take a task's described and unaided attempts as unrelated, and so do the grades. The first page "
            "does not, so quote its intervals where they differ."
        )
        yield from section("All figures", figures.SCALES, f"The intervals are from {methods}.", narrower * compared)
        yield from figures.metric_tables(estimates, shown)


def _optional(value: float | None) -> str:
    return "none" if value is None else words.percent(value)


def _repeats(estimates: Estimates) -> Iterator[Flowable]:
    if estimates.replicate_variance:
        yield from section("From one run to the next", "The same items were run more than once.")
        rows = (
            [
                figures.label(each.metric, each.pack_id, estimates),
                f"{len(each.rates):,}",
                "none" if each.spread is None else f"{words.number(each.spread * 100)} points",
                f"{each.unstable_items:,} of {each.repeated_items:,}",
            ]
            for each in estimates.replicate_variance
        )
        columns = (
            ("Figure", 170),
            ("Runs", 52),
            ("Highest rate less lowest", 130),
            ("Items whose result changed", 147),
        )
        yield from table(columns, rows, ESTIMATES)


def _calibration(estimates: Estimates) -> Iterator[Flowable]:
    if estimates.calibration:
        yield from section(
            "Stated confidence",
            "The calibration error is the average gap between the system's confidence and how often it was right.",
        )
        rows = (
            [figures.label(each.metric, each.pack_id, estimates), _optional(each.ece), f"{each.n:,}"]
            for each in estimates.calibration
        )
        yield from table((("Figure", 170), ("Calibration error", 182), ("Results counted", 147)), rows, ESTIMATES)


def _errors(estimates: Estimates, unmeasured: Sequence[str]) -> Iterator[Flowable]:
    def row(budget: Uncertainty) -> list[Cell]:
        parts = [(words.plain(part.source), part.magnitude) for part in budget.components]
        sized = [f"{source} {words.number(size)}" for source, size in parts if not isinstance(size, str)]
        return [figures.label(budget.metric, budget.pack_id, estimates), ", ".join(sized) or "none"]

    if estimates.uncertainty:
        unsized = words.listed([words.plain(source) for source in unmeasured], 8)
        yield from section(
            "Sources of error",
            "Each size is a standard error in the figure's unit. For a rate, 0.01 is one percentage point.",
            unsized and f"These sources are listed without a size: {unsized}.",
        )
        budgets = sorted(estimates.uncertainty, key=lambda each: (each.pack_id is None, each.metric))
        yield from table((("Figure", 222), ("Sources and their sizes", 277)), map(row, budgets), ESTIMATES)


def _assumptions(estimates: Estimates) -> Iterator[Flowable]:
    if estimates.assumptions:
        yield from section("What the methods assume")
        rows: Iterator[list[Cell]] = (
            [
                cell(
                    words.plain(each.name), figures.label(each.metric, each.pack_id, estimates) if each.metric else ""
                ),
                cell(each.result, style=layout.STRONG, colour=_COLOURS.get(each.result, colours.MUTED)),
                cell(words.sentence(each.statement), words.sentence(each.finding)),
            ]
            for each in estimates.assumptions
        )
        yield from table((("Assumption", 130), ("Check", 66), ("Meaning and finding", 303)), rows, ESTIMATES)


def _costs(cost: Cost) -> Iterator[Flowable]:
    yield from section("Costs", "The time was measured by the runner. The totals are what each pack reported.")
    rows = (
        [
            pack.pack_id,
            words.duration(pack.wall_seconds),
            f"{pack.items_costed:,} of {pack.items:,}",
            words.totals(pack.totals, 6) or "none",
        ]
        for pack in cost.packs
    )
    yield from table((("Pack", 130), ("Time", 66), ("Results with a cost", 86), ("Totals", 217)), rows, ENVIRONMENT)


def _record(contents: Contents) -> Iterator[Flowable]:
    if rows := list(_facts(contents)):
        yield from section(
            "What ran",
            "“touchstone eval verify” checks a copy of the bundle against its manifest. Anyone can seal a changed copy",
            "again, so also compare its hash with one that you got from a source you trust.",
        )
        yield from table((("Part", 130), ("Recorded as", 369)), rows, LOCK)


def _facts(contents: Contents) -> Iterator[list[Cell]]:
    if contents.verification:
        manifest = contents.verification.manifest
        yield ["Bundle", cell(manifest.sha256, f"SHA-256 of the file list, sealed at {manifest.sealed_utc}")]
    if environment := contents.environment:
        yield ["Plan", cell(environment.plan_hash, "SHA-256 of the frozen plan")]
        yield ["Runner", cell(f"{environment.backend}, with {environment.isolation} isolation", environment.platform)]
    if lock := contents.lock:
        for name, system in lock.systems.items():
            yield [f"System {name}", ", ".join((system.type, *_identity(system.params)))]
        for pack in lock.packs:
            hosts = f"may reach {words.listed(pack.egress)}" if pack.egress else "declares no hosts"
            yield [f"Pack {pack.id}", cell(pack.image, f"{counted(len(pack.seeds), 'run')}; {hosts}")]


def _identity(params: Mapping[str, object]) -> list[str]:
    """Other parameters may hold an address or a key, and a report is passed around more than its bundle."""
    if isinstance(engine := params.get("engine"), dict):
        params = {**params, "engine": engine.get("name"), "model": params.get("model") or engine.get("model")}
    named = ((key, params.get(key)) for key in ("engine", "model", "brief", "issue_brief"))
    return [f"{words.plain(key)} {value}" for key, value in named if isinstance(value, str)]


def _practices(findings: Sequence[Finding]) -> Iterator[Flowable]:
    yield from section(
        "Reporting practices",
        "The numbers refer to NIST AI 800-2, a voluntary draft on evaluating with benchmarks. The practices are in our",
        "own words, and those without a number are additions. “Met” says only that the bundle holds the record. It",
        "does not say that the system is good, and it is no claim of conformance.",
    )
    rows: Iterator[list[Cell]] = (
        [
            each.reference or "",
            each.practice,
            cell(each.status, style=layout.STRONG, colour=_COLOURS.get(each.status, colours.MUTED)),
            layout.text(each.detail, layout.CELL, limit=500),
        ]
        for each in findings
    )
    yield from table((("No.", 34), ("Practice", 150), ("Status", 70), ("What the bundle holds", 245)), rows, "")
