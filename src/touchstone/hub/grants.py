"""Answers members' requests for a turn and for money. Each is one transaction, and may be repeated."""

from dataclasses import dataclass, replace

from touchstone.core.errors import UsageError
from touchstone.core.hub.messages import Amount, CheckIn, Holdings, Refusal, Reply, Reservation, Run
from touchstone.core.reporting.overview import FleetLimits
from touchstone.hub.limits import Learning, Room, month_of
from touchstone.hub.ranking import head_start
from touchstone.state.database import Database
from touchstone.state.hub.members import Members
from touchstone.state.hub.queue import Candidate, Queue
from touchstone.state.hub.spending import Spending

_SLACK_SECONDS = 300
# A supervisor under Compose asks the hub whether to wake. Any other member comes at its next wake.
_WOKEN_WITHIN_SECONDS = 180


@dataclass(frozen=True)
class Grants:
    database: Database
    limits: FleetLimits

    def check_in(self, member: str, request: CheckIn, now: float) -> Reply:
        """Hears what the member holds. If that includes a run, the reply grants or refuses its turn."""
        with self.database.transaction():
            if request.ended:
                self._queue.stop_waiting(member, request.ended)
            for job in request.passed_up:
                self._queue.pass_up(member, job)
            has_turn = self._hear(member, request.holdings, now)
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

    def make_offers(self, now: float) -> Room:
        """Holds each free place for the best waiting run, until its member has had time to come. Gives what is left."""
        self._queue.expire(now)
        room = Room.at(self.database, self.limits, now)
        while room.runs > 0 and not room.unheard:
            best = self._queue.next_in_line(now, has_place=room.places > 0, has_money=room.has_money)
            if best is None:
                break
            self._queue.offer(best.member, best.job, now + _time_to_come(best))
            room = replace(room, runs=room.runs - 1, places=room.places - best.opens)
        return room

    def _hear(self, member: str, holdings: Holdings, now: float) -> bool:
        """Says whether the member's run has its turn."""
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
        elif (is_first and run.started) or self._is_next(member, run, now):
            # A new database has granted nothing yet, so a run that an earlier one granted goes on.
            queue.begin_turn(member, run, now, until)
        else:
            return False
        if run.publishing:
            queue.note_publication(member)
            Members(self.database).add_pull_request(member)
        return True

    def _is_next(self, member: str, run: Run, now: float) -> bool:
        self._queue.end_turn(member)
        # A member has one offer at a time, and cannot take up another job's while this run holds its lock.
        for other in self._queue.waiters(member) if run.urgent else ():
            if other.job != run.job:
                self._queue.pass_up(member, other.job)
        self._queue.wait(member, run, now, head_start(run))
        self.make_offers(now)
        return any(each.job == run.job and each.is_offered for each in self._queue.waiters(member))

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


def _time_to_come(candidate: Candidate) -> float:
    return _WOKEN_WITHIN_SECONDS if candidate.platform == "compose" else candidate.wake_seconds + _SLACK_SECONDS
