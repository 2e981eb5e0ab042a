"""A lock as a Nostr event, and which of several locks counts."""

import json
import secrets
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import Literal

from pydantic import BaseModel, ValidationError

from touchstone.config.locks import Cadence, LockName, LockSettings, LoopLock

KIND = 30078
Status = Literal["started", "completed", "released"]
Topics = dict[str, tuple[Cadence, str]]
"""The cadence and the day that each tag stands for."""
_LAST_SECOND = 253_402_300_799


class Signed(BaseModel):
    """An event whose signature has been checked. All the rest of it is untrusted."""

    id: str
    pubkey: str
    created_at: int
    kind: int
    tags: list[list[str]]
    content: str
    sig: str

    def values(self, name: str) -> list[str]:
        return [tag[1] for tag in self.tags if len(tag) > 1 and tag[0] == name]


class _Content(BaseModel):
    agent: LockName
    status: object = None
    platform: object = None
    holder: object = None


@dataclass(frozen=True)
class Lock:
    id: str
    author: str
    agent: str
    cadence: Cadence
    date: str
    status: Status
    created_at: int
    expires_at: int | None
    platform: str
    ours: bool

    @property
    def until(self) -> str | None:
        return None if self.expires_at is None else _iso(self.expires_at)

    @property
    def owner(self) -> str:
        return "this host" if self.ours else f"key {self.author[:12]} ({self.platform})"

    def is_active(self, now: float) -> bool:
        return self.status != "released" and (self.expires_at is None or self.expires_at > now)

    def facts(self) -> dict[str, object]:
        names = ("id", "author", "agent", "cadence", "date", "status", "until", "platform", "ours")
        return {name: getattr(self, name) for name in names}

    def __str__(self) -> str:
        if self.status == "completed":
            return f"{self.agent} ({self.cadence}) was completed for {self.date} by {self.owner}"
        return f"{self.agent} ({self.cadence}) is held by {self.owner}" + (f" until {self.until}" if self.until else "")


@dataclass(frozen=True)
class Draft:
    created_at: int
    tags: list[list[str]]
    content: str


def days_of(cadence: Cadence, now: float) -> list[date]:
    """The period's days so far, today first. TORCH files even a weekly lock under the UTC day that it was taken."""
    today = datetime.fromtimestamp(now, UTC).date()
    return [today - timedelta(days=back) for back in range(today.isoweekday() if cadence == "weekly" else 1)]


def topic(settings: LockSettings, cadence: Cadence, day: date | str) -> str:
    return f"{settings.namespace}-lock-{cadence}-{day}"


def draft(
    settings: LockSettings, work: LoopLock, day: str, holder: str, status: Status, at: int, expires: int | None
) -> Draft:
    """TORCH also sends its commit, its model and its prompt's path. Those may be private, so they are left out."""
    namespace = settings.namespace
    tags = [
        ["d", f"{namespace}-lock/{work.cadence}/{work.agent}/{day}"],
        ["t", settings.hashtag or f"{namespace}-agent-lock"],
        ["t", f"{namespace}-lock-{work.cadence}"],
        ["t", topic(settings, work.cadence, day)],
        *([["expiration", str(expires)]] if expires else []),
    ]
    times = {"lockedAt": _iso(at), "expiresAt": _iso(expires)} if expires else {"completedAt": _iso(at)}
    names = {"agent": work.agent, "cadence": work.cadence, "status": status, "namespace": namespace, "date": day}
    # Without the nonce, two claims by one host in one second would be the same event.
    own = {"platform": "touchstone", "holder": holder, "nonce": secrets.token_hex(8)}
    return Draft(at, tags, json.dumps(names | times | own))


def read(events: Iterable[Signed], topics: Topics, author: str | None, holder: str | None) -> list[Lock]:
    """The locks among the events, in the order in which they win: by time, then by id, as in TORCH."""
    # One relay may still have an event that its author has replaced on another.
    oldest_first = sorted(sorted(events, key=lambda event: event.id, reverse=True), key=lambda event: event.created_at)
    latest = {(event.pubkey, *event.values("d")[:1]): event for event in oldest_first}
    locks = (_lock(event, topics, author, holder) for event in latest.values())
    return sorted(filter(None, locks), key=lambda lock: (lock.created_at, lock.id))


def deciding(locks: Iterable[Lock], now: float) -> Lock | None:
    """A completed lock, or else the first claim. TORCH completes with another key, so its claim stays beside that."""
    active = [lock for lock in locks if lock.is_active(now)]
    return next((lock for lock in active if lock.status == "completed"), active[0] if active else None)


def _lock(event: Signed, topics: Topics, author: str | None, holder: str | None) -> Lock | None:
    period = next((topics[name] for name in event.values("t") if name in topics), None)
    try:
        content = _Content.model_validate_json(event.content)
        expires = next((max(0, min(int(text), _LAST_SECOND)) for text in event.values("expiration")), None)
    except (ValidationError, ValueError):
        return None
    if period is None:
        return None
    status: Status = "completed" if content.status == "completed" else "started"
    return Lock(
        id=event.id,
        author=event.pubkey,
        agent=content.agent,
        cadence=period[0],
        date=period[1],
        status="released" if content.status == "released" else status,
        created_at=event.created_at,
        expires_at=expires,
        platform=_word(content.platform),
        ours=event.pubkey == author and content.holder == holder,
    )


def _word(text: object) -> str:
    return text if isinstance(text, str) and len(text) <= 30 and text.replace("-", "").isalnum() else "unknown"


def _iso(seconds: int) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%S}.000Z"
