"""A comparison in sentences."""

from collections.abc import Iterator, Sequence

from touchstone.core.sanitize import counted
from touchstone.evaluation.comparison.schema import Cost, Difference, Interval, Rate, SystemResult


def lines(systems: Sequence[SystemResult], differences: Sequence[Difference]) -> list[str]:
    found = [line for system in systems for line in _system(system)]
    found += [line for each in differences for line in _difference(each, systems[0].name)]
    if len(systems) == 1:
        found.append("Only one system was run, so there is nothing to compare it with.")
    return found


def span(interval: Interval) -> str:
    return f"{_points(interval.low)} to {_points(interval.high)}"


def _system(system: SystemResult) -> Iterator[str]:
    if (resolved := system.resolved) is None:
        yield f"{system.name} has no results."
        return
    attempts = f"{resolved.k:,} of {counted(resolved.n, 'attempt')} at {counted(resolved.tasks, 'task')}"
    yield f"{system.name} resolved {attempts}: {_rate(resolved)}."
    if cost := system.cost_per_resolved:
        yield f"  Each resolved task cost {_cost(cost)}."
    else:
        yield f"  The cost per resolved task is unknown. {system.cost_unknown}"
    if right := system.right_when_ready_and_proven:
        yield f"  When ready and proven, it was right in {right.k:,} of {counted(right.n, 'attempt')}: {_rate(right)}."
    else:
        yield "  No attempt was ready and proven, so how far to trust those words is unknown."


def _difference(difference: Difference, baseline: str) -> Iterator[str]:
    size = ""
    if interval := difference.interval:
        size = f": {_points(interval.point)} points (95% CI {span(interval)})"
    if difference.kind is not None:
        verdict = "the sample cannot tell" if difference.verdict == "cannot_tell" else f"it is {difference.verdict}"
        if difference.verdict == "cannot_tell" and interval and not interval.low <= 0 <= interval.high:
            verdict += f" once {difference.comparisons} comparisons are allowed for"
        yield f"  On {difference.kind} tasks, {verdict}{size}."
        return
    if difference.verdict == "cannot_tell":
        yield f"The sample cannot tell whether {difference.system} is better or worse than {baseline}{size}."
    else:
        yield f"{difference.system} is {difference.verdict} than {baseline}{size}."
    yield f"  {difference.reason}"


def _points(difference: float) -> str:
    """A tenth is shown near zero, where the side that an interval ends on matters."""
    return f"{100 * difference:+.{1 if abs(difference) < 0.01 else 0}f}" if round(difference, 9) else "0"


def _rate(rate: Rate) -> str:
    return f"{rate.point:.1%} (95% CI {rate.low:.1%} to {rate.high:.1%})"


def _cost(cost: Cost) -> str:
    if cost.low is None or cost.high is None:
        return _dollars(cost.point)
    return f"{_dollars(cost.point)} (95% CI {_dollars(cost.low)} to {_dollars(cost.high)})"


def _dollars(amount: float) -> str:
    return f"${amount:,.{4 if 0 < amount < 0.1 else 2}f}"
