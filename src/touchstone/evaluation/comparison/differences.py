"""Decides whether a system is better than the baseline, and says why."""

from collections.abc import Mapping
from math import ceil

from touchstone.core.sanitize import counted
from touchstone.evaluation.comparison import intervals
from touchstone.evaluation.comparison.attempts import ItemKey
from touchstone.evaluation.comparison.intervals import ALPHA, Clusters
from touchstone.evaluation.comparison.schema import Difference, Interval, Verdict
from touchstone.evaluation.comparison.wording import span


def difference(system: str, kind: str | None, gains: Mapping[ItemKey, float], comparisons: int) -> Difference:
    """`gains` has, for each item that both ran, the system's rate less the baseline's."""
    found = Difference(
        system=system,
        kind=kind,
        items=len(gains),
        tasks=len({(key.repository, key.task) for key in gains}),
        repositories=len({key.repository for key in gains}),
        clustered_by="repository" if len({key.repository for key in gains}) > 1 else "task",
        interval=None,
        tested_repositories=None,
        comparisons=comparisons,
        verdict="cannot_tell",
        reason="No task was run by both systems.",
    )
    if not gains:
        return found
    tasks = Clusters.of(((key.repository, key.task), gain) for key, gain in gains.items())
    repositories = Clusters.of((key.repository, gain) for key, gain in gains.items())
    # Bonferroni's rule keeps the chance of any false verdict among all the comparisons to ALPHA.
    alpha = ALPHA / comparisons
    found.interval = intervals.over_repositories(tasks, repositories)
    found.tested_repositories = intervals.over_tasks(tasks)
    found.verdict = _verdict(intervals.over_repositories(tasks, repositories, alpha))
    if found.verdict == "cannot_tell":
        found.tasks_needed, found.repositories_needed = _needed(tasks, repositories, alpha)
        sentences = [_why_undecided(found, found.interval, intervals.over_tasks(tasks, alpha)), _advice(found)]
    else:
        allowing = f", even allowing for {comparisons} comparisons" if comparisons > 1 else ""
        sentences = [f"The difference is more than chance can explain{allowing}."]
    if len(repositories) == 1:
        sentences.append(f"This speaks only for {next(iter(gains)).repository}, the one repository that was tested.")
    found.reason = " ".join(sentences)
    return found


def _verdict(interval: Interval) -> Verdict:
    return "better" if interval.low > 0 else "worse" if interval.high < 0 else "cannot_tell"


def _needed(tasks: Clusters, repositories: Clusters, alpha: float) -> tuple[int | None, int | None]:
    """The tasks in all, and the repositories if more of those are needed too."""
    count = intervals.tasks_needed(tasks, alpha)
    if count is None or len(repositories) == 1:
        return count and _roughly(count), None
    if (spread_over := intervals.repositories_needed(repositories, alpha)) is None:
        return None, None
    spread_over = _roughly(spread_over)
    return _roughly(max(count, ceil(spread_over * len(tasks) / len(repositories)))), spread_over


def _roughly(count: int) -> int:
    """Rounded up to two digits."""
    step: int = 10 ** max(0, len(str(count)) - 2)
    return ceil(count / step) * step


def _why_undecided(found: Difference, interval: Interval, tested: Interval) -> str:
    if _verdict(interval) != "cannot_tell":
        return f"Alone it would count, but among {found.comparisons} comparisons one like it can arise by chance."
    if (here := _verdict(tested)) != "cannot_tell" and found.tested_repositories:
        return (
            f"It is {here} over the repositories that were tested (by {span(found.tested_repositories)} points), "
            f"but {found.repositories} are too few, or differ too much, to say so of others."
        )
    return f"With {counted(found.tasks, 'task')}, the true difference could be anywhere from {span(interval)} points."


def _advice(found: Difference) -> str:
    if found.tasks_needed is None:
        return "The difference seen is too small to say how many tasks would settle it."
    more = f"{found.tasks_needed - found.tasks:,} more"
    if found.repositories_needed:
        more += f", from {found.repositories_needed:,} repositories in all"
    return f"If it is as large as it looks, about {found.tasks_needed:,} tasks would probably show it ({more})."
