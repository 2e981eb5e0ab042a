"""One run's lock: taken before the run spends, renewed between its steps, and completed or released at its end."""

import logging
import math
import time
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

from pydantic import BaseModel

from touchstone.config.locks import LoopLock
from touchstone.coordination.nostr.events import Lock
from touchstone.core.errors import Postponed, TouchstoneError, Transient
from touchstone.state.ledger import Ledger

if TYPE_CHECKING:
    from touchstone.coordination.nostr.locks import Locks

log = logging.getLogger(__name__)
_RENEWAL_PAUSE_SECONDS = 300


class _Deferrals(BaseModel):
    since: float
    count: int = 0


class NostrLock:
    def __init__(self, locks: Callable[[], "Locks"], loop: str, work: LoopLock, ledger: Ledger) -> None:
        self._open, self._loop, self._work, self._ledger = locks, loop, work, ledger
        self._fact = f"lock-deferrals:{loop}"
        self._claim: Lock | None = None
        self._next_renewal = 0.0

    @cached_property
    def _locks(self) -> "Locks":
        return self._open()

    def take(self) -> None:
        try:
            lock = self._locks.acquire(self._work, resume=True)
        except TouchstoneError as error:
            if error.code == "lock-unavailable":
                raise self._deferred_or_failed(error) from None
            self._ledger.drop_fact(self._fact)
            raise
        self._ledger.drop_fact(self._fact)
        # If this loop itself completed the lock, it needs no claim and runs on its own schedule.
        self._claim = lock if lock.status == "started" else None

    def keep(self, seconds: float) -> None:
        claim, now = self._claim, time.time()
        if not (claim and claim.expires_at and claim.expires_at < now + seconds and now >= self._next_renewal):
            return
        try:
            self._claim = self._locks.renew(claim, math.ceil(seconds) + self._locks.settings.ttl_seconds)
        except Transient as error:
            self._next_renewal = now + _RENEWAL_PAUSE_SECONDS
            log.info("%s: the lock was not renewed, and the run goes on: %s", self._loop, error)

    def end(self, *, done: bool) -> None:
        claim, self._claim = self._claim, None
        try:
            if claim:
                (self._locks.finish if done else self._locks.release)(claim)
        except Transient as error:
            log.info("%s: the lock was not %s, and expires: %s", self._loop, "completed" if done else "released", error)

    def _deferred_or_failed(self, error: TouchstoneError) -> TouchstoneError:
        settings, now, stored = self._locks.settings, time.time(), self._ledger.fact(self._fact)
        deferrals = _Deferrals.model_validate_json(stored) if stored else _Deferrals(since=now)
        is_too_long = (now - deferrals.since) * 1000 > settings.deferral_window_ms
        if settings.strict or is_too_long or deferrals.count >= settings.max_deferrals:
            return error
        deferrals.count += 1
        self._ledger.set_fact(self._fact, deferrals.model_dump_json())
        return Postponed("lock-deferred", f"{error}; this is deferral {deferrals.count} of {settings.max_deferrals}")
