"""What waits for a person, most useful first."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal, get_args

from touchstone.core.outcomes import OPEN_STATES
from touchstone.core.reporting.report import FINE, Health, MemberView

# Most useful first: a broken member does no work, and a ready pull request takes a minute and frees its loop.
Kind = Literal["repair", "merge", "fix", "decide", "unpublished"]
_KINDS: dict[str, Kind] = {
    "awaiting_checks": "merge",
    "awaiting_human": "decide",
    "paused": "decide",
    "failed": "unpublished",
}
_RISKS = ("low", "medium", "high")


@dataclass(frozen=True)
class Item:
    kind: Kind
    member: str
    title: str
    finding: str | None = None
    risk: str | None = None
    proof: str | None = None
    url: str | None = None
    since: datetime | None = None
    next: str | None = None
    """For a repair, the next step; for a pull request to fix, what is wrong with it."""


def inbox(members: Iterable[MemberView]) -> list[Item]:
    """The items by kind. Within a kind: the proven, then the least risky, then the oldest. Repairs go by member."""
    return sorted((item for member in members for item in _items(member)), key=_usefulness)


def _items(member: MemberView) -> Iterator[Item]:
    if member.health not in FINE:
        yield from _repairs(member)
    for found in member.report.findings if member.report else ():
        if kind := _KINDS.get(found.state):
            trouble = found.trouble if found.state in OPEN_STATES else None
            facts = (found.title, found.id, found.risk, found.proof, found.url, found.found_at)
            yield Item("fix" if trouble and kind == "merge" else kind, member.name, *facts, trouble)


def _repairs(member: MemberView) -> Iterator[Item]:
    explained = {repair.problem for repair in member.repairs}
    if (others := [problem for problem in member.problems if problem not in explained]) or not explained:
        yield Item("repair", member.name, f"{member.health}: {'; '.join(others)}".removesuffix(": "))
    for repair in member.repairs:
        state = repair.reason.replace("-", " ") if repair.reason in get_args(Health) else "failing"
        title = f"{state}: {repair.problem}"
        yield Item("repair", member.name, title, repair.finding, since=repair.since, next=repair.next)


def _usefulness(item: Item) -> tuple[int, bool, int, datetime, str]:
    risk = _RISKS.index(item.risk) if item.risk in _RISKS else len(_RISKS)
    since = item.since if item.since and item.kind != "repair" else datetime.min.replace(tzinfo=UTC)
    return get_args(Kind).index(item.kind), item.proof != "proven", risk, since, item.member
