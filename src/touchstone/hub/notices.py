"""The text of the hub's notifications."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from touchstone.core import sanitize
from touchstone.core.reporting.inbox import KIND_NAMES, Row, counts, inbox, rows_by_kind
from touchstone.core.reporting.overview import Overview
from touchstone.state.hub.alerts import Alert
from touchstone.state.hub.levels import LevelChange

_NAMED, _CAUSES, _LISTED = 5, 10, 10
_LINE = 300
# Chat services read links, mentions and markup in these, even in plain text.
_MARKUP = str.maketrans("<>[]", "\u2039\u203a()")


class Notice(NamedTuple):
    title: str
    body: str


def of_alerts(fleet: str, alerts: Sequence[Alert]) -> Notice:
    by_reason: dict[str, list[Alert]] = defaultdict(list)
    for alert in alerts:
        by_reason[alert.reason].append(alert)
    paragraphs = [_cause(alike) for alike in sorted(by_reason.values(), key=len, reverse=True)[:_CAUSES]]
    paragraphs += [f"And {len(by_reason) - _CAUSES} more causes."] if len(by_reason) > _CAUSES else []
    members = sorted({alert.member for alert in alerts})
    who = f"{members[0]} needs" if len(members) == 1 else f"{len(members)} members need"
    return Notice(_text(f"Touchstone, {fleet}: {who} you"), "\n\n".join([*paragraphs, "See `touchstone fleet inbox`."]))


def _cause(alike: Sequence[Alert]) -> str:
    first, names = alike[0], sanitize.first_few(sorted({alert.member for alert in alike}), _NAMED)
    label = "Next" if len(alike) == 1 else f"Next, for {first.member} and likewise the others"
    return f"{names}: {_text(first.problem)}\n{label}: {_text(first.next, 2 * _LINE)}"


def of_levels(fleet: str, changes: Sequence[LevelChange]) -> Notice:
    paragraphs = [
        f"{_text(f'{member}, {loop}')}: from {before} to {now.level}: {_text(now.why)}\n"
        f"Evidence: {now.evidence}\nNext: {now.next_step}"
        for member, loop, before, now in changes[:_LISTED]
    ]
    paragraphs += [f"And {len(changes) - _LISTED} more."] if changes[_LISTED:] else []
    what = f"{len(changes)} loops have new levels" if changes[1:] else f"a loop is now at {changes[0].now.level}"
    return Notice(_text(f"Touchstone, {fleet}: {what}"), "\n\n".join([*paragraphs, "See `touchstone fleet autonomy`."]))


def digest(fleet: str, overview: Overview) -> Notice | None:
    """None when nothing waits."""
    items = inbox(overview.members)
    if not items:
        return None
    title = f"Touchstone, {fleet}: " + ", ".join(f"{n} {KIND_NAMES[kind]}" for kind, n in counts(items).items() if n)
    paragraphs = []
    for kind, rows in rows_by_kind(items).items():
        more = [f"- and {len(rows) - _LISTED} more"] if rows[_LISTED:] else []
        paragraphs.append("\n".join([f"{KIND_NAMES[kind].capitalize()}:", *map(_line, rows[:_LISTED]), *more]))
    return Notice(_text(title), "\n\n".join([*paragraphs, *([overview.use.summary] if overview.use else [])]))


def _line(row: Row) -> str:
    return f"- {sanitize.first_few(row.members, _NAMED)}: {_text(row.item.title)} {_link(row.item.url)}".rstrip()


def _text(words: str, limit: int = _LINE) -> str:
    return sanitize.line(words, limit).translate(_MARKUP)


def _link(url: str | None) -> str:
    is_plain = url and url.startswith(("https://", "http://")) and set(url).isdisjoint("@<>[]()") and url.isprintable()
    return url if url and is_plain and " " not in url and len(url) <= _LINE else ""
