"""Works out members' health from what the hub holds."""

from collections.abc import Iterable
from datetime import UTC, datetime
from itertools import chain

from touchstone.core.hub.fleet import HUB
from touchstone.core.hub.snapshot import MemberRecord, Snapshot, SnapshotQuery
from touchstone.core.reporting.health import assess
from touchstone.core.reporting.overview import Overview
from touchstone.core.reporting.report import Health, MemberView, Repair
from touchstone.core.reporting.steps import ComposeMember, KubernetesMember, OnActions, OnHost, Runner, with_commands
from touchstone.fleet.names import object_name, secret_file, service_name
from touchstone.system import clock

FIRST_WAKE = "it has not finished its first wake"
MOST_REPAIRS = 20
NOT_ENROLLED = "the hub does not know it; render and start the fleet again, or restart a hub that you run"
_DASHBOARD_RUNS = 2000


def dashboard_query(member: str | None) -> SnapshotQuery:
    return SnapshotQuery(member=member, runs=_DASHBOARD_RUNS, daily=True, spread=member is None)


def runner_of(slug: str, platform: str) -> Runner:
    if platform == "compose":
        return ComposeMember(slug, service := service_name(slug), secret_file(service))
    if platform == "kubernetes":
        return KubernetesMember(object_name(slug))
    return OnActions() if platform == "actions" else OnHost()


def overview_of(snapshot: Snapshot, member: str | None = None, more: Iterable[MemberRecord] = ()) -> Overview:
    """`more` are further members, read one by one. The hub itself is listed only while it needs a person."""
    now = clock.now()
    views = [_marked_if_elsewhere(_view(record, now), record) for record in chain(snapshot.members, more)]
    if snapshot.repairs and member in (None, HUB):
        views.append(_with_repairs(HUB, "failing", list(snapshot.repairs)))
    return Overview(views, snapshot.daily, snapshot.use, snapshot.spread)


def silence_repair(slug: str, platform: str, heard_at: datetime | None) -> Repair:
    if heard_at is None:
        step = "start it, and see in its log whether it reaches the hub"
        return Repair(reason="silent", problem="the hub has never heard from it", next=step)
    problem = f"the hub has not heard from it since {heard_at.astimezone(UTC):%Y-%m-%d %H:%M} UTC"
    step = with_commands("{wake}", runner_of(slug, platform))
    return Repair(reason="silent", problem=problem, next=step, since=heard_at)


def _marked_if_elsewhere(view: MemberView, record: MemberRecord) -> MemberView:
    return view.model_copy(update={"is_elsewhere": True}) if record.heard_at and record.platform != "compose" else view


def _view(record: MemberRecord, now: datetime) -> MemberView:
    name, report = record.name, record.report
    if record.is_paused:
        return MemberView(name=name, health="paused", report=report)
    health, repairs = assess(report, record.setbacks.values(), now, runner_of(name, record.platform))
    if record.is_silent:
        others = (repair for repair in repairs if repair.reason != "overdue")
        health, repairs = "silent", [silence_repair(name, record.platform, record.heard_at), *others]
    elif health == "healthy" and report is None and record.setbacks:
        causes = tuple(f"{each.cause}: {each.detail}" for each in record.setbacks.values())
        return MemberView(name=name, health="failing", problems=("its wake failed before it could report", *causes))
    elif health == "healthy" and (report is None or (not report.runs and any(each.next_due for each in report.loops))):
        return MemberView(name=name, health="starting", problems=(FIRST_WAKE,), report=report)
    return _with_repairs(name, health, repairs).model_copy(update={"report": report})


def _with_repairs(name: str, health: Health, repairs: list[Repair]) -> MemberView:
    shown = tuple(repairs[:MOST_REPAIRS])
    return MemberView(name=name, health=health, problems=tuple(each.problem for each in shown), repairs=shown)
