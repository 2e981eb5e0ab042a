"""A comparison of systems, in sentences and tables."""

from collections.abc import Iterator

from reportlab.platypus import Flowable

from touchstone.core.sanitize import counted
from touchstone.evaluation.comparison.schema import COMPARISON, Comparison, Difference, Interval, Rate, SystemResult
from touchstone.evaluation.report import chart, colours, layout, words
from touchstone.evaluation.report.layout import Cell, cell

_ON_FIRST_PAGE = 8
_VERDICTS = {
    "better": ("Better", colours.GREEN),
    "worse": ("Worse", colours.RED),
    "cannot_tell": ("Cannot tell", colours.AMBER),
}


def headline(comparison: Comparison) -> str:
    overall = _overall(comparison).values()
    baseline = words.quoted(comparison.baseline)
    if not overall:
        rate = comparison.systems[0].resolved if comparison.systems else None
        result = (
            f"resolved {_percent(rate.point)} of its attempts (likely {_range(rate)})" if rate else "has no results"
        )
        return f"{baseline} {result}. No other system was compared with it."
    sentences, against = [], f"the baseline, {baseline}"
    for verdict, amount in (("better", "more"), ("worse", "fewer")):
        if names := [each.system for each in overall if each.verdict == verdict]:
            sentences.append(f"{words.quoted(*names)} resolve{'s' * (len(names) == 1)} {amount} tasks than {against}.")
            against = "the baseline"
    if names := [each.system for each in overall if each.verdict == "cannot_tell"]:
        verb = "is" if len(names) == 1 else "are"
        sentences.append(
            f"This sample cannot tell whether {words.quoted(*names)} {verb} better or worse than {against}."
        )
    return " ".join(sentences)


def trust(comparison: Comparison) -> str:
    """For a few systems. The table has it for all."""
    claims = [(each.name, rate) for each in comparison.systems if (rate := each.right_when_ready_and_proven)]
    if not claims:
        return "No change was called “ready and proven”, so this run does not show how far to trust those words."
    if len(claims) > 3:
        return ""
    cases = [f"{rate.k:,} of {counted(rate.n, 'time')} for {words.quoted(name)}" for name, rate in claims]
    return f"“Ready and proven” was really right {words.joined(cases)}."


def tested(comparison: Comparison) -> str:
    tasks = max((system.resolved.tasks for system in comparison.systems if system.resolved), default=0)
    alike = all(system.resolved and system.resolved.tasks == tasks for system in comparison.systems)
    repositories = counted(len(comparison.repositories), "repository", "repositories")
    return (
        f"{counted(len(comparison.systems), 'system')} tried to repair {'' if alike else 'up to '}"
        f"{counted(tasks, 'task')} from {repositories} ({words.listed(comparison.repositories, 3)}). "
        "A task may be attempted more than once: with the fault described, or unaided. "
        "An attempt resolves it if the change passes hidden tests."
    )


def results(comparison: Comparison) -> list[Flowable]:
    """The table and the chart of the first page."""
    note = (
        "Small figures are 95% intervals, and differences are in percentage points. “Ready and proven” is Touchstone's "
        "own claim that a change is fit to merge; the column says how often such a change really resolved its task."
    )
    height = 205 if len(comparison.systems) <= 4 else 175
    return [
        *_system_table(comparison, _ON_FIRST_PAGE, "the table of all systems"),
        layout.text(note, layout.SPACED_NOTE),
        chart.chart(comparison, layout.WIDTH, height),
    ]


def certainty(comparison: Comparison) -> Iterator[str]:
    overall = _overall(comparison).values()
    if not overall:
        yield "The true rate for these repositories is likely to lie inside its interval."
        return
    yield "Each system is compared with the baseline task by task."
    if any(each.clustered_by == "task" for each in overall):
        yield "There are too few repositories to speak for others, so the verdicts hold only for those tested."
    else:
        yield "The verdicts allow for differences between repositories."
    if any(each.verdict == "cannot_tell" for each in overall):
        yield "“Cannot tell” does not mean equal. The next page gives the reason for each verdict."


def spending(comparison: Comparison) -> Iterator[str]:
    systems = comparison.systems[:_ON_FIRST_PAGE]
    known = [
        f"{words.dollars(each.total_usd)} for {words.quoted(each.name)}"
        for each in systems
        if each.total_usd is not None
    ]
    if known:
        yield f"Model calls cost {words.joined(known)}."
    if unknown := [each.name for each in systems if each.total_usd is None]:
        yield f"The price of the calls of {words.quoted(*unknown)} is not known."


def details(comparison: Comparison) -> Iterator[Flowable]:
    if len(comparison.systems) > _ON_FIRST_PAGE:
        yield from layout.section("All systems")
        yield from _system_table(comparison, layout.MOST_ROWS, COMPARISON)
    if comparison.differences:
        yield from layout.section(
            "Each system against the baseline",
            f"A difference is a system's resolved rate less that of {words.quoted(comparison.baseline)}, in percentage",
            "points, over the items that both ran. The upright mark is zero. With several comparisons, a verdict",
            "needs more evidence than the 95% interval that is drawn.",
        )
        intervals = [each.interval for each in comparison.differences if each.interval]
        reach = max((abs(end) for each in intervals for end in (each.low, each.high)), default=0) or 1
        columns = (("System and kind of task", 112), ("Difference", 62), ("", 96), ("Verdict", 229))
        yield from layout.table(columns, (_difference_row(each, reach) for each in comparison.differences), COMPARISON)


def _overall(comparison: Comparison) -> dict[str, Difference]:
    return {each.system: each for each in comparison.differences if each.kind is None}


def _system_table(comparison: Comparison, most: int, source: str) -> list[Flowable]:
    overall = _overall(comparison)

    def row(position: int, system: SystemResult) -> list[Cell]:
        rate, colour = system.resolved, chart.colour_of(position)
        return [
            layout.text(system.name, layout.STRONG, colour, limit=48),
            _rate(rate, "no attempts"),
            layout.bar(rate.point, rate.low, rate.high, colour=colour, width=62) if rate else "",
            _verdict(difference) if (difference := overall.get(system.name)) else "Baseline" if position == 0 else "",
            _rate(system.right_when_ready_and_proven, "never claimed"),
            _cost(system),
        ]

    columns = (
        ("System", 92),
        ("Resolved", 84),
        ("", 70),
        ("Against the baseline", 84),
        ("“Ready and proven” was right", 84),
        ("Cost per resolved task", 85),
    )
    return layout.table(columns, (row(*each) for each in enumerate(comparison.systems)), source, most)


def _percent(rate: float) -> str:
    return words.percent(rate, 0)


def _range(rate: Interval) -> str:
    return f"{_percent(rate.low)} to {_percent(rate.high)}"


def _rate(rate: Rate | None, absent: str) -> Cell:
    return cell(f"{_percent(rate.point)} ({rate.k:,} of {rate.n:,})", _range(rate)) if rate else absent


def _spread(interval: Interval) -> str:
    return f"{words.points(interval.low)} to {words.points(interval.high)}"


def _verdict(difference: Difference) -> Cell:
    verdict, colour = _VERDICTS[difference.verdict]
    interval = difference.interval
    note = f"{words.points(interval.point)} ({_spread(interval)})" if interval else "no task in common"
    return cell(verdict, note, layout.STRONG, colour)


def _cost(system: SystemResult) -> Cell:
    if not (cost := system.cost_per_resolved):
        return cell("no figure", "price not known" if system.total_usd is None else "nothing resolved")
    if cost.low is None or cost.high is None:
        return cell(words.dollars(cost.point), "no interval")
    return cell(words.dollars(cost.point), f"{words.dollars(cost.low)} to {words.dollars(cost.high)}")


def _difference_row(difference: Difference, reach: float) -> list[Cell]:
    verdict, colour = _VERDICTS[difference.verdict]
    interval = difference.interval
    kind = f"{words.name(difference.kind or 'all kinds')}, {counted(difference.tasks, 'task')}"
    return [
        cell(words.name(difference.system), kind, layout.CELL if difference.kind else layout.STRONG),
        cell(words.points(interval.point), _spread(interval)) if interval else "none",
        layout.bar(interval.point, interval.low, interval.high, (-reach, reach), colour, 86) if interval else "",
        cell(verdict, difference.reason, layout.STRONG, colour),
    ]
