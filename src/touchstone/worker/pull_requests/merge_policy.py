"""When Touchstone may merge a change that no person has read."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from touchstone.core.schedule import DAYS

_PREFERRED = ("squash", "merge", "rebase", "fast-forward")


@dataclass(frozen=True)
class MergePolicy:
    strategy: str
    windows: Sequence[str]
    max_files: int


@dataclass(frozen=True)
class RepositoryFacts:
    required_workflows: Sequence[str]
    protected: bool
    allows_auto_merge: bool
    strategies: frozenset[str]
    has_queue: bool = False


@dataclass(frozen=True)
class MergeFacts:
    """`head` is the branch's last commit, not counting commits that only brought it up to date.

    `mergeable_commit` is the one that passed the gates and the review. `now` is in the configured time zone.
    """

    repository: RepositoryFacts
    head: str
    published: str | None
    mergeable_commit: str | None
    risk: str
    draft: bool
    files: int
    conflicts: bool
    required: Mapping[str, str]
    checks: Sequence[tuple[str, str]]
    changes_requested: bool
    now: datetime


@dataclass(frozen=True)
class Obstacle:
    cause: str
    fix: str


def strategy_for(wanted: str | None, allowed: frozenset[str]) -> str:
    return wanted or next((strategy for strategy in _PREFERRED if strategy in allowed), _PREFERRED[0])


def merge_blockers(policy: MergePolicy, facts: MergeFacts) -> list[str]:
    """Every reason this change must wait; empty when it may merge."""
    unverified = facts.head != facts.mergeable_commit
    conditions = {
        "someone else has pushed to its branch": facts.head != facts.published,
        "its head is not a commit that this runner verified, with no test failing, and a review approved": unverified,
        f"its risk is {facts.risk}": facts.risk != "low",
        "it is a draft": facts.draft,
        f"it changes {facts.files} files, over auto_merge_max_files": 0 < policy.max_files < facts.files,
        "it conflicts with the base branch": facts.conflicts,
        "a maintainer has asked for changes": facts.changes_requested,
        "the time is outside auto_merge_window": not in_window(policy.windows, facts.now),
    }
    required = ((name, facts.required.get(name, "missing")) for name in facts.repository.required_workflows)
    return [
        *(reason for reason, unmet in conditions.items() if unmet),
        *(obstacle.cause for obstacle in repository_obstacles(policy.strategy, facts.repository)),
        *unfinished_checks([*required, *facts.checks]),
    ]


def repository_obstacles(strategy: str, facts: RepositoryFacts) -> Iterator[Obstacle]:
    """The repository settings that keep every change from merging."""
    if not facts.allows_auto_merge:
        yield Obstacle("the repository does not allow auto-merge", "allow it in the repository's settings")
    if not facts.required_workflows:
        yield Obstacle("no required workflow is declared", "name one in forge.required_workflows")
    if not facts.protected:
        yield Obstacle("the base branch is not protected", "protect it on the forge")
    yield from method_obstacles(strategy, facts.strategies, has_queue=facts.has_queue)


def method_obstacles(strategy: str, allowed: frozenset[str], *, has_queue: bool) -> Iterator[Obstacle]:
    """The obstacles that also hold for a merge that a person has ordered."""
    if has_queue:
        yield Obstacle("the base branch has a merge queue, which Touchstone does not use", "turn off auto_merge")
    if strategy not in allowed:
        fix = f"allow it, or set auto_merge_strategy to one that is ({', '.join(sorted(allowed)) or 'none'})"
        yield Obstacle(f'the repository does not allow the strategy "{strategy}"', fix)


def unfinished_checks(checks: Iterable[tuple[str, str]]) -> list[str]:
    """A sentence for each check, given by its name and state, that has not succeeded."""
    text = {"failure": "is failing", "pending": "is still running"}
    found = (f'the check "{name}" {text.get(state, "has not run")}' for name, state in checks if state != "success")
    return list(dict.fromkeys(found))


def in_window(windows: Sequence[str], now: datetime) -> bool:
    return not windows or any(_covers(window, now) for window in windows)


def _covers(window: str, now: datetime) -> bool:
    days, hours = (part.split("-") for part in window.split(","))
    return DAYS.index(days[0]) <= now.weekday() <= DAYS.index(days[-1]) and hours[0] <= f"{now:%H:%M}" < hours[1]
