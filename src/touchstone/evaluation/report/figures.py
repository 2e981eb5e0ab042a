"""The tables of estimates and of grades."""

from collections.abc import Callable, Container, Iterator, Sequence

from reportlab.platypus import Flowable

from touchstone.core.sanitize import counted
from touchstone.evaluation.estimates.schema import ESTIMATES, Estimate, Estimates
from touchstone.evaluation.grades.schema import SCORECARD, GradedIndicator, Measured, Scorecard
from touchstone.evaluation.report import colours, layout, words
from touchstone.evaluation.report.layout import Cell, cell

SCALES = "A dot is the result, and its band the interval. A rate's line runs from 0% to 100%. A mean has its own scale."
_COLUMNS = (("Figure", 170), ("Result", 52), ("", 106), ("95% interval", 86), ("Results counted", 85))
_MOST_METRICS = 100
_Unit = Callable[[float], str]


def shown(figure: Estimate, value: float) -> str:
    """Only a rate has `k`."""
    return words.number(value) if figure.k is None else words.percent(value)


def interval(figure: Estimate) -> str:
    return f"{shown(figure, figure.low)} to {shown(figure, figure.high)}"


def label(metric: str, pack: str | None, estimates: Estimates) -> str:
    if len(estimates.packs) < 2:
        return words.plain(metric)
    return f"{words.plain(metric)} ({'packs pooled' if pack is None else words.name(pack)})"


def figure_table(estimates: Estimates, figures: Sequence[Estimate]) -> list[Flowable]:
    scales = _scales(figures)
    rows = (_row(label(each.metric, each.pack_id, estimates), each, scales[each.metric]) for each in figures)
    return layout.table(_COLUMNS, rows, ESTIMATES)


def grouped_table(estimates: Estimates) -> list[Flowable]:
    """For figures that fit on one page: each metric, with its groups below it."""
    scales = _scales(estimates.estimates)
    rows: list[list[Cell]] = []
    for title, figures in _by_metric(estimates, estimates.estimates):
        if figures[0].stratum:
            rows.append([cell(title, style=layout.STRONG), "", "", "", ""])
        rows += [_row(words.group(each.stratum) or title, each, scales[each.metric]) for each in figures]
    return layout.table(_COLUMNS, rows, ESTIMATES)


def metric_tables(estimates: Estimates, figures: Sequence[Estimate]) -> Iterator[Flowable]:
    """A table for each metric, whose head names it again on every page."""
    if not any(figure.stratum for figure in figures):
        yield from figure_table(estimates, figures)
        return
    scales, metrics = _scales(figures), _by_metric(estimates, figures)
    # Each has its share of the rows, so that one with many groups does not crowd out the rest.
    most = layout.MOST_ROWS // min(len(metrics), _MOST_METRICS) if len(figures) > layout.MOST_ROWS else layout.MOST_ROWS
    for title, own in metrics[:_MOST_METRICS]:
        rows = (_row(words.group(each.stratum) or "all", each, scales[each.metric]) for each in own)
        yield from layout.table(((title, _COLUMNS[0][1]), *_COLUMNS[1:]), rows, ESTIMATES, most)
    if len(metrics) > _MOST_METRICS:
        yield layout.text(f"{ESTIMATES} has {counted(len(metrics) - _MOST_METRICS, 'more metric')}.", layout.NOTE)


def _by_metric(estimates: Estimates, figures: Sequence[Estimate]) -> list[tuple[str, list[Estimate]]]:
    """One metric's packs are side by side, pooled figures come last, and a whole sample comes before its groups."""
    order = {metric: place for place, metric in enumerate(dict.fromkeys(figure.metric for figure in figures))}
    found: dict[tuple[str, str | None], list[Estimate]] = {}
    for figure in sorted(figures, key=lambda each: (each.pack_id is None, order[each.metric], bool(each.stratum))):
        found.setdefault((figure.metric, figure.pack_id), []).append(figure)
    return [(label(*key, estimates), own) for key, own in found.items()]


def _scales(figures: Sequence[Estimate]) -> dict[str, tuple[float, float]]:
    scales: dict[str, tuple[float, float]] = {}
    for figure in figures:
        room = 1.1 if figure.k is None else 1
        least, most = scales.get(figure.metric, (0, 0 if figure.k is None else 1))
        scales[figure.metric] = (min(least, figure.low * room), max(most, figure.high * room))
    return scales


def _row(title: str, figure: Estimate, scale: tuple[float, float]) -> list[Cell]:
    style = layout.CELL if figure.stratum else layout.STRONG
    name = cell(title, style=layout.INDENTED if figure.stratum else style)
    if figure.point is None:
        return [name, "none", "", "", "no results"]
    return [
        name,
        cell(shown(figure, figure.point), style=style),
        layout.bar(figure.point, figure.low, figure.high, scale, colours.MUTED if figure.k is None else colours.BLUE),
        interval(figure),
        f"mean of {figure.n:,}" if figure.k is None else f"{figure.k:,} of {figure.n:,}",
    ]


def describe_levels(card: Scorecard) -> str:
    levels = words.listed(card.levels, 8)
    return f"The score card “{words.name(card.score_card_name)}” has the grades {levels}, from best to worst."


def grade_of(indicator: GradedIndicator) -> str:
    if indicator.verdict == "indeterminate":
        return "Inconclusive"
    return "No grade" if indicator.level is None else words.name(indicator.level)


def grade_table(
    card: Scorecard, figures: Sequence[Estimate], most: int = layout.MOST_ROWS, source: str = SCORECARD
) -> list[Flowable]:
    rates = {(figure.metric, figure.pack_id) for figure in figures if figure.k is not None}

    def row(indicator: GradedIndicator) -> list[Cell]:
        colour = None if indicator.verdict == "graded" else colours.AMBER
        return [
            indicator.name or words.plain(indicator.id),
            cell(grade_of(indicator), style=layout.STRONG, colour=colour),
            layout.text(" ".join(_grounds(indicator, _unit(indicator, rates))), layout.CELL, limit=500),
        ]

    return layout.table((("Indicator", 170), ("Grade", 75), ("Grounds", 254)), map(row, card.indicators), source, most)


def _unit(indicator: GradedIndicator, rates: Container[tuple[str, str | None]]) -> _Unit:
    """A reason quotes its threshold as the score card has it, so the figure beside it stays a fraction."""
    if indicator.expression or indicator.reason or not indicator.measured:
        return words.number
    ref = indicator.measured[0].ref
    is_rate = ref.source in ("estimate", "worst_stratum") and (ref.name, ref.pack_id) in rates
    return words.percent if is_rate else words.number


def _grounds(indicator: GradedIndicator, unit: _Unit) -> Iterator[str]:
    if indicator.audit:
        yield f"An assessor's judgement: {indicator.audit.evidence}"
    elif indicator.expression and indicator.value is not None:
        yield f"{words.name(indicator.expression)} is {words.number(indicator.value)}, with no interval."
    elif indicator.measured:
        yield _measurement(indicator.measured[0], unit)
    if indicator.reason:
        yield words.sentence(indicator.reason)
    elif rule := indicator.rule:
        yield f"The threshold for {words.name(rule.level)} is {unit(rule.threshold)}."
    if indicator.ceiling and indicator.ceiling_reason and not indicator.reason:
        cause = "The level of access" if indicator.ceiling_reason == "access_tier" else "The lack of single results"
        yield f"{cause} allows no more than {words.name(indicator.ceiling)}."


def _measurement(measured: Measured, unit: _Unit) -> str:
    if measured.value is None:
        return "Nothing was measured."
    text = f"{'Changed by' if measured.difference else 'Measured'} {unit(measured.value)}"
    if measured.low is not None and measured.high is not None:
        text += f" ({unit(measured.low)} to {unit(measured.high)})"
    return f"{text} for {words.group(measured.stratum)}." if measured.stratum else f"{text}."
