"""What waits for a person."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal, get_args

from touchstone.core.report import FINE, MemberView

# Most useful first: a broken member does no work, and a ready pull request takes a minute and frees its loop.
Kind = Literal["repair", "merge", "decide", "unpublished"]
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


def inbox(members: Iterable[MemberView]) -> list[Item]:
    """Within a kind: the proven, then the least risky, then the oldest."""
    return sorted((item for member in members for item in _items(member)), key=_usefulness)


def _items(member: MemberView) -> Iterator[Item]:
    if member.health not in FINE:
        yield Item("repair", member.name, f"{member.health}: {'; '.join(member.problems)}".removesuffix(": "))
    for found in member.report.findings if member.report else ():
        if kind := _KINDS.get(found.state):
            yield Item(kind, member.name, found.title, found.id, found.risk, found.proof, found.url, found.found_at)


def _usefulness(item: Item) -> tuple[int, bool, int, datetime, str]:
    risk = _RISKS.index(item.risk) if item.risk in _RISKS else len(_RISKS)
    since = item.since or datetime.min.replace(tzinfo=UTC)
    return get_args(Kind).index(item.kind), item.proof != "proven", risk, since, item.member
