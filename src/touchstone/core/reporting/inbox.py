"""What waits for a person, most useful first."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal, get_args

from touchstone.core.hub.fleet import HUB
from touchstone.core.outcomes import OPEN_STATES
from touchstone.core.reporting.report import FINE, Health, MemberView

# Most useful first: a broken member does no work, and a ready pull request takes a minute and frees its loop.
Kind = Literal["repair", "merge", "fix", "decide", "unpublished"]
KIND_NAMES: dict[Kind, str] = {
    "repair": "to repair",
    "merge": "to merge",
    "fix": "to fix",
    "decide": "to decide",
    "unpublished": "not published",
}
_KINDS: dict[str, Kind] = {
    "awaiting_checks": "merge",
    "awaiting_human": "decide",
    "paused": "decide",
    "shadowed": "decide",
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
    cause: str | None = None
    """For a repair, its reason code, or else the member's health. It is the same whatever the details."""


@dataclass(frozen=True)
class Row:
    """One item, or the repairs of all the members that have one cause. `item` is the first member's."""

    item: Item
    members: Sequence[str]


def inbox(members: Iterable[MemberView]) -> list[Item]:
    """The items by kind. Within a kind: the proven, then the least risky, then the oldest. Repairs go by member."""
    return sorted((item for member in members for item in _items(member)), key=_usefulness)


def counts(items: Iterable[Item]) -> dict[Kind, int]:
    """For every kind, in the inbox's order."""
    found = Counter(item.kind for item in items)
    return {kind: found[kind] for kind in KIND_NAMES}


def rows_by_kind(items: Iterable[Item]) -> dict[Kind, list[Row]]:
    """The kinds that have items. Repairs start with the hub's, and then the cause that the most members have."""
    rows: dict[Kind, list[Row]] = {kind: [] for kind in KIND_NAMES}
    by_cause = defaultdict(list)
    for item in items:
        if item.cause is None or item.member == HUB:
            rows[item.kind].append(Row(item, [item.member]))
        else:
            by_cause[item.cause].append(item)
    for alike in by_cause.values():
        members = list(dict.fromkeys(item.member for item in alike))
        rows["repair"] += (Row(item, members) for item in (alike[:1] if len(members) > 1 else alike))
    rows["repair"].sort(key=lambda row: (row.item.member != HUB, -len(row.members)))
    return {kind: found for kind, found in rows.items() if found}


def cause_and_step(repair: Item) -> tuple[str, str]:
    """A repair's cause on one line, and what to do. A problem that was seen from outside may end with its command."""
    cause = " ".join(repair.title.removeprefix("failing: ").split())
    if repair.next:
        return cause, " ".join(repair.next.split())
    problem, _, step = cause.rpartition("; ")
    if problem and "`" in step:
        return problem, step
    if repair.member == HUB:
        return cause, "read the hub's log, as with `docker compose logs hub`"
    return cause, f"`touchstone fleet doctor --member {shlex.quote(repair.member)}`"


def has_not_run(members: Iterable[MemberView]) -> bool:
    """Whether every member is new. With no member at all, nothing has run either."""
    return all(member.health in ("starting", "not-started") for member in members if member.name != HUB)


def _items(member: MemberView) -> Iterator[Item]:
    if member.health not in FINE:
        yield from _repairs(member)
    for found in member.report.findings if member.report else ():
        if kind := _KINDS.get(found.state):
            trouble = found.trouble if found.state in OPEN_STATES else None
            if found.state == "shadowed":
                trouble = "It was kept in shadow; `inspect` it, then `accept`, `decline` or `publish` it."
            facts = (found.title, found.id, found.risk, found.proof, found.url, found.found_at)
            yield Item("fix" if trouble and kind == "merge" else kind, member.name, *facts, trouble)


def _repairs(member: MemberView) -> Iterator[Item]:
    explained = {repair.problem for repair in member.repairs}
    if (others := [problem for problem in member.problems if problem not in explained]) or not explained:
        title = f"{member.health}: {'; '.join(others)}".removesuffix(": ")
        yield Item("repair", member.name, title, cause=member.health)
    for repair in member.repairs:
        state = repair.reason.replace("-", " ") if repair.reason in get_args(Health) else "failing"
        title = f"{state}: {repair.problem}"
        yield Item(
            "repair", member.name, title, repair.finding, since=repair.since, next=repair.next, cause=repair.reason
        )


def _usefulness(item: Item) -> tuple[int, bool, int, datetime, str]:
    risk = _RISKS.index(item.risk) if item.risk in _RISKS else len(_RISKS)
    since = item.since if item.since and item.kind != "repair" else datetime.min.replace(tzinfo=UTC)
    return get_args(Kind).index(item.kind), item.proof != "proven", risk, since, item.member
