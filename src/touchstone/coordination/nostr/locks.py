"""Takes, renews and completes locks. Relays have no compare-and-swap, so claimants publish, wait, and look again."""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, timedelta
from typing import TypeVar

from touchstone.config.locks import Cadence, LockSettings, LoopLock
from touchstone.coordination.nostr import events
from touchstone.coordination.nostr.events import Draft, Lock, Signed, Status
from touchstone.coordination.nostr.relays import Key, Relays, author_of, connected
from touchstone.core.errors import Blocked, TouchstoneError, Transient
from touchstone.core.identity import NOSTR_KEY_VARIABLE
from touchstone.ports.coordination import RanElsewhere, Taken

T = TypeVar("T")
SETTLE_SECONDS = 1.5
"""TORCH's own wait between its claim and its second look."""
_LOOKS = 5
# A relay refuses an event that has already expired, by its own clock.
_BRIEF_SECONDS = 15
_RELEASE_MS = 3000


@dataclass(frozen=True)
class RelayHealth:
    url: str
    fallback: bool
    problem: str | None


@dataclass(frozen=True)
class Locks:
    """`holder` tells this claimant's locks from those of others who have the same key."""

    settings: LockSettings
    key: Key | None
    holder: str

    def public_key(self) -> str:
        return self._signer().shown

    def check(self, work: LoopLock) -> Lock | None:
        days = events.days_of(work.cadence, time.time())
        return events.deciding(self._run(lambda relays: self._read(relays, work, days)), time.time())

    def survey(self, cadences: Sequence[Cadence]) -> tuple[list[Lock], int]:
        """The lock that decides each piece of work, and the number of strangers' locks."""

        async def look(relays: Relays) -> tuple[list[Lock], int]:
            authors, now = self._authors(), time.time()
            topics: events.Topics = {}
            for cadence in cadences:
                topics |= self._topics(cadence, events.days_of(cadence, now))
            by_work: dict[tuple[str, str], list[Lock]] = {}
            for lock in await self._fetch(relays, topics, authors):
                by_work.setdefault((lock.cadence, lock.agent), []).append(lock)
            counted = [first for _, locks in sorted(by_work.items()) if (first := events.deciding(locks, now))]
            if authors is None:
                return counted, 0
            everyone = await self._fetch(relays, topics, None)
            return counted, sum(lock.author not in authors and lock.is_active(now) for lock in everyone)

        return self._run(look)

    def acquire(self, work: LoopLock, *, resume: bool = False) -> Lock:
        """Raises `Taken` or `RanElsewhere`. With `resume`, this holder's own lock is returned, even if completed."""
        self._signer()
        return self._run(lambda relays: self._acquire(relays, work, resume))

    def complete(self, work: LoopLock) -> Lock:
        async def finish(relays: Relays) -> Lock:
            now = time.time()
            days = events.days_of(work.cadence, now)
            # Work that began before midnight is completed for the day on which it began.
            locks = await self._read(relays, work, [*days, days[-1] - timedelta(days=1)])
            locks = [lock for lock in locks if lock.status == "started" or lock.date >= str(days[-1])]
            own = next((lock for lock in reversed(locks) if lock.ours and lock.is_active(now)), None)
            if own is None:
                message = f"this host does not hold {work.agent} ({work.cadence}); use `touchstone lock acquire` first"
                raise Blocked("lock-not-held", message)
            return own if own.status == "completed" else await self._replace(relays, own, "completed", None)

        self._signer()
        return self._run(finish)

    def finish(self, lock: Lock) -> None:
        """Complete a lock whose work is done, even if it has expired since."""
        self._run(lambda relays: self._replace(relays, lock, "completed", None))

    def renew(self, lock: Lock, seconds: int) -> Lock:
        return self._run(lambda relays: self._replace_claim(relays, lock, "started", seconds))

    def release(self, lock: Lock) -> None:
        """It waits only briefly, as the runner may have been asked to stop."""
        hurried = self.settings.model_copy(update={"query_timeout_ms": _RELEASE_MS, "publish_timeout_ms": _RELEASE_MS})
        replace(self, settings=hurried)._run(lambda r: self._replace_claim(r, lock, "released", _BRIEF_SECONDS))

    def health(self, *, write: bool) -> list[RelayHealth]:
        """With `write`, a relay works only if it returns a test event that it has accepted."""
        name, now, signer = f"touchstone-health-{secrets.token_hex(8)}", int(time.time()), self._signer()
        self._authors()

        async def probe(relays: Relays) -> list[RelayHealth]:
            if write:
                tags = [["d", name], ["t", name], ["expiration", str(now + 600)]]
                await relays.send(signer.sign(Draft(now, tags, "{}")), relays.urls)
            for url, found in (await relays.fetch_each([name], [signer.author])).items():
                if write and not found:
                    relays.problems[url] = "it accepted an event, and does not return it"
            return [RelayHealth(url, url not in self.settings.relays, relays.problems.get(url)) for url in relays.urls]

        return self._run(probe)

    async def _acquire(self, relays: Relays, work: LoopLock, resume: bool) -> Lock:
        days = events.days_of(work.cadence, time.time())
        for _ in range(_LOOKS):
            asked = time.monotonic()
            known = await self._read(relays, work, days)
            if first := events.deciding(known, time.time()):
                if resume and first.ours:
                    return first
                raise _refusal(first)
            # An answer that waited for a slow relay is out of date.
            if time.monotonic() - asked < SETTLE_SECONDS / 2:
                break
        day, author = str(days[0]), self._signer().author
        after = max((lock.created_at for lock in known if (lock.author, lock.date) == (author, day)), default=0)
        claim, event = self._sign(work, day, "started", after, self.settings.ttl_seconds)
        try:
            await relays.publish(event)
        except Transient:
            # A relay also refuses a claim when it has a newer one by the same key.
            async with connected(self.settings) as again:
                known = await self._read(again, work, days)
                if claim in known:
                    await self._withdraw(again, claim)
            if first := events.deciding((lock for lock in known if lock != claim), time.time()):
                raise _refusal(first) from None
            raise
        await self._race(relays, work, days, claim)
        return claim

    async def _race(self, relays: Relays, work: LoopLock, days: Sequence[date], claim: Lock) -> None:
        """Raises unless the claim has won."""
        # A competitor who looked before a late claim arrived has won, whatever the order. One who saw it withdraws.
        is_late = time.time() >= claim.created_at + SETTLE_SECONDS
        for _ in range(_LOOKS):
            await asyncio.sleep(SETTLE_SECONDS + max(0, min(claim.created_at - time.time(), SETTLE_SECONDS)))
            locks = await self._read(relays, work, days)
            rival = events.deciding((lock for lock in locks if lock != claim), time.time())
            if claim not in locks:
                message = "the relays accepted the claim, and do not return it; try them with `touchstone lock health`"
                raise _refusal(rival) if rival else Transient("lock-unavailable", message)
            is_ahead = rival and rival.status == "started" and locks.index(claim) < locks.index(rival)
            if rival is None or (is_ahead and not is_late):
                return
            if not is_ahead:
                break
        await self._withdraw(relays, claim)
        assert rival
        raise _refusal(rival)

    async def _withdraw(self, relays: Relays, claim: Lock) -> None:
        with suppress(Transient):  # It then expires by itself.
            await self._replace(relays, claim, "released", _BRIEF_SECONDS)

    async def _replace_claim(self, relays: Relays, lock: Lock, status: Status, seconds: int) -> Lock:
        """Once a claim has expired, another host with the same key may have put its own in that place."""
        if not lock.is_active(time.time()):
            raise Taken("lock-held", f"the lock on {lock.agent} has expired")
        return await self._replace(relays, lock, status, seconds)

    async def _replace(self, relays: Relays, lock: Lock, status: Status, seconds: int | None) -> Lock:
        work = LoopLock(agent=lock.agent, cadence=lock.cadence)
        new, event = self._sign(work, lock.date, status, lock.created_at, seconds)
        await relays.publish(event)
        return new

    def _sign(self, work: LoopLock, day: str, status: Status, after: int, seconds: int | None) -> tuple[Lock, Signed]:
        """A relay replaces the event of `after` only with one from a later second."""
        at, signer = max(int(time.time()), after + 1), self._signer()
        event = signer.sign(events.draft(self.settings, work, day, self.holder, status, at, seconds and at + seconds))
        topics = {events.topic(self.settings, work.cadence, day): (work.cadence, day)}
        (lock,) = events.read([event], topics, signer.author, self.holder)
        return lock, event

    async def _read(self, relays: Relays, work: LoopLock, days: Sequence[date]) -> list[Lock]:
        locks = await self._fetch(relays, self._topics(work.cadence, days), self._authors())
        return [lock for lock in locks if lock.agent == work.agent]

    def _topics(self, cadence: Cadence, days: Sequence[date]) -> events.Topics:
        return {events.topic(self.settings, cadence, day): (cadence, str(day)) for day in days}

    async def _fetch(self, relays: Relays, topics: events.Topics, authors: Sequence[str] | None) -> list[Lock]:
        found = await relays.fetch(topics, authors)
        return events.read(found, topics, self.key.author if self.key else None, self.holder)

    def _authors(self) -> list[str] | None:
        if self.settings.trust_anyone:
            return None
        return [self._signer().author, *map(author_of, self.settings.authors)]

    def _signer(self) -> Key:
        if self.key is None:
            message = f"{NOSTR_KEY_VARIABLE} is not set; set it to a new key, such as one from `openssl rand -hex 32`"
            raise TouchstoneError("lock-key-missing", message)
        return self.key

    def _run(self, step: Callable[[Relays], Awaitable[T]]) -> T:
        async def run() -> T:
            async with connected(self.settings) as relays:
                return await step(relays)

        return asyncio.run(run())


def _refusal(lock: Lock) -> TouchstoneError:
    return RanElsewhere("already-ran", str(lock)) if lock.status == "completed" else Taken("lock-held", str(lock))
