"""Answers members' requests for a turn and for money. Each is one transaction, and may be repeated."""

import math
from dataclasses import dataclass, replace

from touchstone.core.errors import UsageError
from touchstone.core.hub.fleet import FleetLimits
from touchstone.core.hub.messages import Amount, CheckIn, Holdings, Refusal, Reply, Reservation, Run
from touchstone.hub.limits import Learning, Room, month_of
from touchstone.hub.ranking import head_start
from touchstone.state.database import Database
from touchstone.state.hub.members import Members
from touchstone.state.hub.queue import Queue
from touchstone.state.hub.spending import Spending

_SLACK_SECONDS = 300
_COMES_WITHIN_SECONDS = 180
# A member that cannot be woken comes only at its next wake, and a turn that is held for it is unused until then.
_MISSES_BEFORE_HOLDING = 3


@dataclass(frozen=True)
class Grants:
    database: Database
    limits: FleetLimits

    def check_in(self, member: str, request: CheckIn, now: float) -> Reply:
        """Records what the member holds. If that includes a run, the reply grants or refuses its turn."""
        with self.database.transaction():
            if request.ended:
                self._queue.stop_waiting(member, request.ended)
            for waiter in self._queue.waiters(member):
                if waiter.is_offered and waiter.job in request.passed_up:
                    self._queue.set_aside(member, waiter.job)
            has_turn, due = self._hear(member, request.holdings, now), request.due
            if due and any(waiter.job == due.job for waiter in self._queue.waiters(member)):
                self._ask(member, due, request.holdings, now)
            room, run = self.make_offers(now), request.holdings.run
            refusal = room.why_waiting(opens=run.opens, metered=run.metered) if run and not has_turn else None
            return self._reply(member, room, refusal)

    def reserve(self, member: str, request: Reservation, now: float) -> Reply:
        spending, run = Spending(self.database), request.holdings.run
        if run is None:
            raise UsageError("bad-request", "a reservation needs a run")
        with self.database.transaction():
            has_turn = self._hear(member, request.holdings, now)
            room = self.make_offers(now)
            if not has_turn:
                return self._reply(member, room, room.why_waiting(opens=run.opens, metered=run.metered))
            granted = spending.reserved(member, request.id) or room.grant(request.wanted)
            if isinstance(granted, Refusal):
                return self._reply(member, room, granted)
            spending.reserve(member, request.id, month_of(now), granted)
            self._queue.note_call(member)
            return self._reply(member, room, granted=granted)

    def make_offers(self, now: float, present: tuple[str, str] | None = None) -> Room:
        """Offers each free turn to the best run that can take it, and returns what is left of the limits.

        `present` is a member and the job that it is asking for.
        """
        queue = self._queue
        queue.expire(now)
        room = self._without_excess_offers(now)
        while room.runs > 0 and not room.unheard:
            misses = math.inf if queue.has_unheard_offer() else _MISSES_BEFORE_HOLDING
            best = queue.next_in_line(room.places, has_money=room.has_money, present=present, misses=misses)
            if best is None:
                break
            queue.offer(best.member, best.job, now + _COMES_WITHIN_SECONDS if best.comes_at_once else None)
            room = replace(room, runs=room.runs - 1, places=room.places - best.opens)
        return room

    def _without_excess_offers(self, now: float) -> Room:
        """A limit may have been lowered, or a pull request reopened, since an offer was made."""
        while True:
            room = Room.at(self.database, self.limits, now)
            if not (room.places < 0 and self._queue.withdraw_offer(opening=True)) and not (
                (room.runs < 0 or room.unheard) and self._queue.withdraw_offer()
            ):
                return room

    def _hear(self, member: str, holdings: Holdings, now: float) -> bool:
        """Records what the member holds, and returns whether its run has its turn."""
        spending, queue, run = Spending(self.database), self._queue, holdings.run
        if is_first := Members(self.database).hear(member, holdings, now):
            Learning(self.database).hear_first(holdings)
        spending.learn(member, holdings.calls)
        queue.expire(now)
        turn = queue.turn_of(member)
        if run is None:
            queue.end_turn(member)
            return False
        until = now + run.seconds + _SLACK_SECONDS
        if turn and turn.job == run.job and (turn.opens or run.publishing or not run.opens):
            queue.extend_turn(member, until)
        elif (is_first and run.started) or self._ask(member, run, holdings, now):
            # A new database has granted nothing yet, so a run that an earlier one granted goes on.
            queue.begin_turn(member, run, now, until)
        else:
            return False
        if run.publishing:
            queue.note_publication(member)
            Members(self.database).add_pull_request(member)
        return True

    def _ask(self, member: str, run: Run, holdings: Holdings, now: float) -> bool:
        """Puts the run in the queue, or keeps it there. Returns whether it has an offer."""
        queue = self._queue
        queue.end_turn(member)
        queue.wait(member, run, now, head_start(run), until=now + holdings.wake_seconds + _SLACK_SECONDS)

        def is_offered() -> bool:
            self.make_offers(now, (member, run.job))
            return any(waiter.job == run.job and waiter.is_offered for waiter in queue.waiters(member))

        if (has_offer := is_offered()) or not run.urgent:
            return has_offer
        # A member has one offer at a time, and no turn may be left unused while a person waits.
        for waiter in queue.waiters(member):
            if waiter.is_offered:
                queue.set_aside(member, waiter.job)
        queue.withdraw_offer(unheard=True)
        return is_offered()

    def _reply(self, member: str, room: Room, refusal: Refusal | None = None, granted: Amount | None = None) -> Reply:
        waiters = self._queue.waiters(member)
        return Reply(
            hub=Learning(self.database).hub_id,
            pauses=Members(self.database).pauses(member),
            waiting={w.job: room.why_waiting(opens=w.opens, metered=w.metered) for w in waiters if not w.is_offered},
            offered=tuple(each.job for each in waiters if each.is_offered),
            refusal=refusal,
            granted=granted or Amount(),
            spent=room.spent,
        )

    @property
    def _queue(self) -> Queue:
        return Queue(self.database)
