"""Takes members' reports in, and gives the operator the whole fleet's."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta

from touchstone.core.errors import UsageError
from touchstone.core.hub.campaigns import SHOWN_ON_DASHBOARD, SpreadQuery
from touchstone.core.hub.messages import Status, Wanted
from touchstone.core.hub.snapshot import ChangeQuery, PauseOrder, Snapshot, SnapshotQuery
from touchstone.core.reporting.health import assess
from touchstone.core.reporting.overview import CHARTED_DAYS, FleetUse
from touchstone.core.reporting.report import Repair, Report, standings
from touchstone.core.sanitize import first_few
from touchstone.fleet.operations.hub_views import MOST_REPAIRS, NOT_ENROLLED, runner_of
from touchstone.hub.limits import Learning, Room, month_of
from touchstone.hub.settings import HubSettings
from touchstone.hub.spread import read_spread
from touchstone.notifiers.apprise import describe_address, digest_of
from touchstone.state.database import Database
from touchstone.state.hub.alerts import Alerts
from touchstone.state.hub.levels import Levels
from touchstone.state.hub.members import Members
from touchstone.state.hub.queue import Queue
from touchstone.state.hub.reports import Reports
from touchstone.state.hub.spending import Spending

# One member must not be able to fill every view.
_MOST = {"loops": 200, "runs": 200, "findings": 1000}
_LARGEST_SUMMARY, _LARGEST_RUN = 512 * 1024, 8 * 1024
_NEXT_UP, _NAMED, _COUNTED = 10, 3, 1000
_TRIES_BEFORE_REPAIR = 3


@dataclass(frozen=True)
class FleetRecords:
    database: Database
    settings: HubSettings

    def receive(self, member: str, status: Status, now: float) -> Wanted:
        if any(len(each.model_dump_json()) > _LARGEST_RUN for each in status.setbacks.values()):
            raise UsageError("bad-request", "a setback's text is too long")
        if status.report:
            _check(member, status.report)
        reports, runner = Reports(self.database), runner_of(member, Members(self.database).platform_of(member))
        _, repairs = assess(status.report, status.setbacks.values(), datetime.fromtimestamp(now, UTC), runner)
        with self.database.transaction():
            has_history = reports.save(member, status)
            if "wake" in status.setbacks:
                Members(self.database).hear_of_failure(member, now)
            for loop in status.report.loops if status.report else ():
                if loop.paused:
                    self._stop_waiting(member, loop.name)
            if status.report:
                Levels(self.database).save(member, standings(status.report))
            Alerts(self.database).set_repairs(member, repairs[:MOST_REPAIRS])
            changes = [] if status.changes is None else reports.expect_changes(member, status.changes)
        return Wanted(history=not has_history, changes=tuple(changes))

    def snapshot(self, query: SnapshotQuery, now: float) -> Iterator[str]:
        """The pieces of a `Snapshot` as JSON."""
        yield self.without_members(query, now).model_dump_json(exclude={"members"})[:-1] + ',"members":['
        for number, member in enumerate(self.members_as_json(query, now)):
            yield f",{member}" if number else member
        yield "]}"

    def without_members(self, query: SnapshotQuery, now: float) -> Snapshot:
        daily = Reports(self.database).daily(query, _first_day(CHARTED_DAYS, now)) if query.daily else ()
        spread = read_spread(self.database, SpreadQuery(most=SHOWN_ON_DASHBOARD)) if query.spread else None
        return Snapshot(use=self.use(now), repairs=tuple(self.own_repairs(now)), daily=daily, members=(), spread=spread)

    def members_as_json(self, query: SnapshotQuery, now: float) -> Iterator[str]:
        return Reports(self.database).members_as_json(query, _first_day(query.days, now), now)

    def change(self, query: ChangeQuery) -> str:
        """A JSON array of up to two pairs, each of a member and its `Change`."""
        found = Reports(self.database).changes_as_json(query.finding, query.member)
        return f"[{','.join(f'[{json.dumps(member)},{change}]' for member, change in found)}]"

    def pause(self, order: PauseOrder) -> dict[str, str]:
        """Pauses or unpauses the members. Returns the reason for each that it had to refuse."""
        members, loop, refused = Members(self.database), order.pause.loop, {}
        with self.database.transaction():
            for member in order.told:
                members.withdraw_pause(member, loop)
            for member in order.members:
                if members.name_of(member) is None:
                    refused[member] = NOT_ENROLLED
                elif loop and loop not in (known := Reports(self.database).loops_of(member) or [loop]):
                    refused[member] = f'there is no loop "{loop}"; the configured loops are: {", ".join(known)}'
                else:
                    members.pause(member, order.pause)
                    if order.pause.paused:
                        self._stop_waiting(member, loop)
        return refused

    def _stop_waiting(self, member: str, loop: str | None) -> None:
        for waiter in Queue(self.database).waiters(member):
            if loop in (None, waiter.loop):
                Queue(self.database).set_aside(member, waiter.job)

    def use(self, now: float) -> FleetUse:
        queue, (usd, tokens) = Queue(self.database), Spending(self.database).total(month_of(now))
        return FleetUse(
            limits=self.settings.limits,
            spent_usd=usd,
            spent_tokens=tokens,
            open_pull_requests=Members(self.database).pull_requests(),
            running=queue.running(),
            waiting=queue.count_waiting(),
            next_up=queue.next_up(_NEXT_UP),
            awaited=tuple(Learning(self.database).awaited(now, _NEXT_UP)),
        )

    def own_repairs(self, now: float) -> Iterator[Repair]:
        learning = Learning(self.database)
        if learning.has_lost_state and not learning.is_early(now) and (unheard := learning.awaited(now, _COUNTED)):
            yield Repair(
                reason="hub-learning",
                problem=f"it lost its state, and starts no run until it hears from {first_few(unheard, _NAMED)}",
                next=f"start them, or leave their spending uncounted: `touchstone fleet pause --member {unheard[0]}`",
            )
        spent = Room.at(self.database, self.settings.limits, now).spent
        if spent and Queue(self.database).waits_for_money():
            problem, _, step = spent.message.partition("; ")
            yield Repair(reason=spent.code, problem=problem, next=step)
        failing = set(Alerts(self.database).failing_addresses(_TRIES_BEFORE_REPAIR))
        addresses = enumerate(self.settings.addresses, 1)
        if names := [describe_address(*each) for each in addresses if digest_of(each[1]) in failing]:
            yield Repair(
                reason="notification-failed",
                problem=f"it cannot deliver notifications to {first_few(names, _NAMED)}",
                next="check that service, or correct TOUCHSTONE_NOTIFY among the hub's secrets and start it again",
            )


def _first_day(days: int, now: float) -> date:
    return datetime.fromtimestamp(now, UTC).date() - timedelta(days=days - 1)


def _check(member: str, report: Report) -> None:
    if report.repository.lower() != member.lower():
        raise UsageError("bad-request", f"this token is for {member}, and the report is another repository's")
    for name, most in _MOST.items():
        if len(getattr(report, name)) > most:
            raise UsageError("bad-request", f"a report may have at most {most} {name}")
    summary = report.model_dump_json(exclude={"runs", "tallies", "briefs"})
    if len(summary) > _LARGEST_SUMMARY or any(len(run.model_dump_json()) > _LARGEST_RUN for run in report.runs):
        raise UsageError("bad-request", "a text in the report is too long")
    if len({(tally.loop, tally.engine) for tally in report.tallies}) > _MOST["findings"]:
        raise UsageError("bad-request", "the report has too many loops and engines")
