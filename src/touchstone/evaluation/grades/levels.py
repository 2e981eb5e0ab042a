"""Decides a level from a figure, an indicator's rules and its ceiling."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import get_args

from touchstone.evaluation.grades.schema import CeilingReason, GradedIndicator, IntervalCondition, Rule

INTERVAL_CONDITIONS = get_args(IntervalCondition)
_POINT_CONDITIONS = {
    "greater_equal": operator.ge,
    "greater_than": operator.gt,
    "less_equal": operator.le,
    "less_than": operator.lt,
    "equal_to": operator.eq,
}


@dataclass(frozen=True)
class Ceiling:
    level: str
    reason: CeilingReason


def apply_rules(
    blank: GradedIndicator, rules: Sequence[Rule], value: float, low: float, high: float
) -> GradedIndicator:
    """The first rule that holds decides, unless the interval leaves an earlier one open."""
    undecided = holding = None
    for rule in rules:
        holds = _holds(rule, value, low, high)
        if holds:
            holding = rule
            break
        if holds is None:
            undecided = undecided or rule
    if undecided:
        between = [rule.level for rule in (undecided, holding) if rule]
        reason = f"the interval includes {undecided.threshold:g}, the threshold for {undecided.level}"
        return _with(blank, verdict="indeterminate", value=value, rule=undecided, between=between, reason=reason)
    if holding:
        level = holding.level
        return _with(blank, verdict="graded", value=value, rule=holding, level=level, uncapped_level=level)
    return _with(blank, value=value, reason="none of its rules holds for this figure")


def capped(grade: GradedIndicator, levels: Sequence[str], ceilings: Sequence[Ceiling]) -> GradedIndicator:
    """Applies the lowest of the ceilings, and of two equal ones the first."""
    if not ceilings:
        return grade
    ceiling = max(ceilings, key=lambda each: levels.index(each.level))
    cause = "the access tier" if ceiling.reason == "access_tier" else "a pack that reports no rows"
    note = f"{cause} allows {ceiling.level} at best"
    marked = _with(grade, ceiling=ceiling.level, ceiling_reason=ceiling.reason)
    if grade.level and levels.index(grade.level) < levels.index(ceiling.level):
        return _with(marked, level=ceiling.level)
    between = [max(level, ceiling.level, key=levels.index) for level in grade.between]
    if len(between) > 1 and between[0] == between[1]:
        reason = f"{grade.reason}, but {note}, so the grade is {between[0]} either way"
        return _with(
            marked, verdict="graded", level=between[0], uncapped_level=grade.between[0], between=[], reason=reason
        )
    return grade if between == grade.between else _with(marked, between=between, reason=f"{grade.reason}, and {note}")


def _holds(rule: Rule, value: float, low: float, high: float) -> bool | None:
    """None where the interval lies on both sides of the threshold."""
    threshold = rule.threshold
    if rule.condition == "greater_equal_ci_lower":
        return None if low < threshold <= high else low >= threshold
    if rule.condition == "less_equal_ci_upper":
        return None if low <= threshold < high else high <= threshold
    if rule.condition == "threshold_crossed_by_interval":
        return low <= threshold <= high
    return bool(_POINT_CONDITIONS[rule.condition](value, threshold))


def _with(grade: GradedIndicator, **changes: object) -> GradedIndicator:
    return grade.model_copy(update=changes)
