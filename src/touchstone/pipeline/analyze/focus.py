"""Which files an audit should start from, so that successive audits cover a repository and then rest."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

FOCUS_FILES = 40
# An audit that finds something may have left more behind, so its files get this many in all.
PASSES = 3
_NOT_WORTH_AUDITING = re.compile(
    r"\.(lockb?|min\.js|min\.css|map|snap|png|jpe?g|gif|webp|svg|ico|pdf|woff2?|[ot]tf|eot|mp[34]|wav|[pm]o)$"
    r"|\.(zip|t?gz|whl|jar|dll|so|exe|bin|csv)$|-lock\.(json|yaml)$|(^|/)(node_modules|vendor|third_party|\.touchstone)/"
    r"|(^|/)(go\.sum|touchstone\.toml|(LICENSE|CHANGELOG)(\.(md|rst|txt))?)$"
)


@dataclass(frozen=True)
class Audited:
    content: str
    passes_left: int
    at: str


def is_worth_auditing(path: str) -> bool:
    return not _NOT_WORTH_AUDITING.search(path)


def pending(files: Mapping[str, str], audited: Mapping[str, Audited]) -> list[str]:
    """`files` holds each path's content. A file that has changed since its audit is pending again."""
    return [path for path in files if _passes_left(files[path], audited.get(path))]


def choose_focus(files: Mapping[str, str], audited: Mapping[str, Audited], recent: Sequence[str]) -> list[str]:
    """Unread content first, led by the most recently changed; then what was audited longest ago."""
    recency = {path: place for place, path in enumerate(dict.fromkeys(recent))}

    def urgency(path: str) -> tuple[str, int, str]:
        seen = audited.get(path)
        return seen.at if seen and seen.content == files[path] else "", recency.get(path, len(recency)), path

    return sorted(pending(files, audited) or files, key=urgency)


def after_audit(content: str, before: Audited | None, at: str, *, found_something: bool) -> Audited:
    return Audited(content, max(_passes_left(content, before) - 1, 0) if found_something else 0, at)


def _passes_left(content: str, seen: Audited | None) -> int:
    return seen.passes_left if seen and seen.content == content else PASSES
