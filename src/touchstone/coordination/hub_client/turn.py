"""One run's share of the fleet's limits: its turn, its place in the queue, and the money for each call."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from touchstone.coordination.hub_client.link import HubLink, queue_name
from touchstone.core.errors import Postponed, TouchstoneError
from touchstone.core.hub.messages import LONGEST_STEP_SECONDS, Amount, Refusal, Run
from touchstone.core.job import Assigned, Job
from touchstone.core.run_state import Attempt, OpenRun, Verified
from touchstone.state.store import Store

log = logging.getLogger(__name__)
_LONGEST_WAIT_SECONDS, _POLL_SECONDS = 900, 2
_FIRST_STEP_SECONDS = 600


class HubTurn:
    def __init__(self, link: HubLink, store: Store, state: OpenRun, attempt: Attempt) -> None:
        self._link, self._store = link, store
        is_queued = attempt.slot or attempt.request or isinstance(state.job.work, Assigned)
        self._by_hand = not (is_queued or isinstance(state, Verified))
        # A run by hand has a name of its own, so that the scheduled run keeps its rank in the queue.
        self._name = queue_name(state.job) + (" by hand" if self._by_hand else "")
        self._run: Run | None = None
        self._is_waiting = False
        self._spent: Refusal | None = None

    def take(self, state: OpenRun) -> None:
        if self._run is None:
            self._wait_for(self._described(state), patient=self._by_hand)

    def check(self, seconds: float) -> None:
        if self._run:
            self._run = self._run.model_copy(update={"seconds": min(int(seconds), LONGEST_STEP_SECONDS)})
            self._ask(self._run)

    def take_place(self, state: Verified) -> None:
        plan = state.publication
        if not (plan.revision or self._link.has_place(plan.finding)):
            self._ask((self._run or self._described(state)).model_copy(update={"publishing": True, "metered": False}))
            self._link.note_place(plan.finding)
        # Publishing runs no code, and on Actions may wait days for an approval.
        self._run = None
        self.release()

    def release(self) -> None:
        with suppress(TouchstoneError):  # The next check-in says the same.
            self._link.check_in(ended=None if self._is_waiting else self._name)

    def check_money(self) -> None:
        if self._spent:
            raise Postponed(self._spent.code, self._spent.message)

    def reserve(self, usd: float, tokens: int) -> tuple[str, float, int]:
        assert self._run
        with _needing_the_hub():
            call, reply = self._link.reserve(self._run, Amount(usd=usd, tokens=tokens))
        self._raise_for(reply.refusal, reply.waiting)
        return call, min(usd, reply.granted.usd), min(tokens, reply.granted.tokens)

    def note_booked(self, call: str) -> None:
        self._link.note_used(call)

    def note_cancelled(self, call: str) -> None:
        self._link.note_unused(call)

    def settle(self) -> None:
        """If the hub cannot be reached, it keeps the whole reservation until the next check-in."""
        with suppress(TouchstoneError):
            self._spent = self._link.check_in(self._run).spent

    def _wait_for(self, run: Run, *, patient: bool) -> None:
        """A scheduled run comes back at a later wake. One that a person asked for waits for others to end."""
        end, said = time.monotonic() + (_LONGEST_WAIT_SECONDS if patient else 0), ""
        while True:
            try:
                self._ask(run)
                break
            except Postponed as refusal:
                if refusal.code != "fleet-busy" or time.monotonic() >= end or self._store.pause_of(run.loop):
                    raise
                if said != str(refusal):
                    log.info("%s: %s", run.loop, said := str(refusal))
                self._store.report_health(_FIRST_STEP_SECONDS)
                time.sleep(_POLL_SECONDS)
        self._run = run.model_copy(update={"started": True, "urgent": True})

    def _ask(self, run: Run) -> None:
        with _needing_the_hub():
            reply = self._link.check_in(run, patient=run.started)
        self._raise_for(reply.refusal, reply.waiting)

    def _raise_for(self, refusal: Refusal | None, waiting: dict[str, Refusal]) -> None:
        self._is_waiting = self._name in waiting and not self._by_hand
        if refusal:
            raise Postponed(refusal.code, refusal.message)

    def _described(self, state: OpenRun) -> Run:
        run, is_verified = describe(self._store, state.job), isinstance(state, Verified)
        calls_engine = not (is_verified or state.analysis.concluded)
        is_urgent = run.urgent or self._by_hand or is_verified or bool(state.analysis.finished_phases)
        return run.model_copy(update={"job": self._name, "metered": run.metered and calls_engine, "urgent": is_urgent})


def describe(store: Store, job: Job) -> Run:
    """The job as the hub ranks it."""
    settings, (merged, declined) = store.repository.settings, store.ledger.merge_record(job.loop)
    # A verified change is published even if its loop has since been removed.
    loop = settings.loop.get(job.loop)
    return Run(
        job=queue_name(job),
        loop=job.loop,
        priority=min(loop.priority, 10**6) if loop else 0,
        merged=merged,
        declined=declined,
        opens=job.mode == "publish" and not job.follow_up,
        metered=bool(loop and not job.saved_run and settings.engine_of(job.loop).spec.metered),
        urgent=bool(job.follow_up),
        seconds=_FIRST_STEP_SECONDS,
    )


@contextmanager
def _needing_the_hub() -> Iterator[None]:
    """Postpones the run when the hub fails. The wake reports that fault, once for all loops."""
    try:
        yield
    except TouchstoneError as error:
        raise Postponed("hub-needed", f"{error}; nothing that the fleet's limits cover runs without it") from error
