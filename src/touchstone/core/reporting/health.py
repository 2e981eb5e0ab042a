"""Works out from members' reports their health, their repairs, and the inbox of what waits for a person."""

import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Literal, get_args

from touchstone.core import sanitize
from touchstone.core.outcomes import OPEN_STATES
from touchstone.core.reporting import reasons
from touchstone.core.reporting.report import FINE, Health, LoopSummary, MemberView, Repair, Report, Setback, next_due

# A run can take hours, and an idle host writes its report only this often.
_GRACE = timedelta(hours=6)
_LONGEST_DETAIL = 300
# Most useful first: a broken member does no work, and a ready pull request takes a minute and frees its loop.
Kind = Literal["repair", "merge", "fix", "decide", "unpublished"]
_KINDS: dict[str, Kind] = {
    "awaiting_checks": "merge",
    "awaiting_human": "decide",
    "paused": "decide",
    "failed": "unpublished",
}
_RISKS = ("low", "medium", "high")


@dataclass(frozen=True)
class ComposeMember:
    """The names that an operator uses for a member in commands from the fleet's folder."""

    slug: str
    service: str
    secret_file: str


def next_step(cause: str, loop: str | None, finding: str | None, member: ComposeMember | None) -> str:
    return _with_commands(reasons.reason(cause).step, member, loop, finding)


def _with_commands(step: str, member: ComposeMember | None, loop: str | None = None, finding: str | None = None) -> str:
    """Replaces placeholders such as `{run}` with commands: for a fleet if `member` is given, else for one host."""
    loop = shlex.quote(loop) if loop else "LOOP"
    commands = _in_fleet(member, loop) if member else _on_host(loop)
    touchstone = f"docker compose exec {member.service} touchstone" if member else "touchstone"
    discard = f"to start afresh instead, `{touchstone} resume {shlex.quote(finding or '')} reanalyze`"
    restore = f"docker compose exec -T {member.service} touchstone restore - <" if member else "touchstone restore"
    return step.format(
        **commands,
        restore=f"`{restore} FILE`, or with none, `{touchstone} restore --empty`",
        discard=discard if finding else f"check it with {commands['doctor']}",
    )


def _on_host(loop: str) -> dict[str, str]:
    doctor = "`touchstone doctor`"
    return {
        "run": f"`touchstone run {loop}`",
        "doctor": doctor,
        "validate": "`touchstone validate`",
        "logs": "`touchstone scheduler-status` says where the log is",
        "secret": f"put it in the environment or the timer's secrets file, then {doctor}",
        "install": f"install it, then {doctor}",
        "configure": f"correct that in touchstone.toml, then {doctor}",
        "wake": "`touchstone install-scheduler`, or `touchstone run-due` to wake it once",
    }


def _in_fleet(member: ComposeMember, loop: str) -> dict[str, str]:
    only, restart = f"--member {shlex.quote(member.slug)}", f"docker compose up -d {member.service}"
    doctor, logs = f"`touchstone fleet doctor {only}`", f"`touchstone fleet logs {only}`"
    rebuild = f"`touchstone sync --compose` and `docker compose up -d --build {member.service}`"
    return {
        "run": f"`touchstone fleet run {loop} {only}`",
        "doctor": doctor,
        "validate": f"`touchstone fleet validate {only}`",
        "logs": logs,
        "secret": f"put it in {member.secret_file} with `touchstone fleet secret set NAME {only}`, then `{restart}`",
        "install": f"add it to the member's image in the project file, then {rebuild}",
        "configure": f"correct that in the project file, merge what `touchstone sync --pr` opens, then {doctor}",
        "wake": f"read {logs}, then `docker compose restart {member.service}`",
    }


def assess(
    report: Report | None, wake_setbacks: Iterable[Setback], now: datetime, member: ComposeMember | None = None
) -> tuple[Health, list[Repair]]:
    """The member's health and the repairs that it needs. `wake_setbacks` are failures outside any loop."""
    loops = report.loops if report else ()
    repairs = [_repair(setback, (), member) for setback in wake_setbacks if setback.needs_person]
    repairs += (each for each in _loop_repairs(loops, member) if each.reason not in {r.reason for r in repairs})
    late = list(_overdue(report, now, member)) if report else []
    if repairs or late:
        return "failing" if repairs else "overdue", repairs + late
    return "paused" if loops and all(loop.paused for loop in loops) else "healthy", []


def not_started(report: Report) -> Repair:
    by_hand = [loop.name for loop in report.loops if loop.next_due is None]
    step = "{run}" if by_hand and len(by_hand) == len(report.loops) else "{wake}"
    return Repair(reason="not-started", problem="it has never run", next=_with_commands(step, None, *by_hand[:1]))


def _loop_repairs(loops: Iterable[LoopSummary], member: ComposeMember | None) -> list[Repair]:
    """One repair for each cause, as loops that share a key or a toolchain fail in the same way."""
    alike: dict[str, list[tuple[str, Setback]]] = defaultdict(list)
    for loop in loops:
        if loop.failing and (setback := loop.setback or _from_last_run(loop)):
            alike[f"{setback.cause} {setback.finding}"].append((loop.name, setback))
    return [_repair(group[0][1], tuple(name for name, _ in group), member) for group in alike.values()]


def _from_last_run(loop: LoopSummary) -> Setback:
    """Builds the setback from the last run, for an older report that says only that a loop is failing."""
    if (run := loop.last_run) is None:
        return Setback(cause="unknown", detail="it keeps failing", since=datetime.fromtimestamp(0, UTC))
    return Setback(cause=run.reason, detail=run.detail, since=run.finished_at)


def _repair(setback: Setback, loops: tuple[str, ...], member: ComposeMember | None) -> Repair:
    cause, detail = sanitize.gist(setback.cause, 60), sanitize.gist(setback.detail, _LONGEST_DETAIL)
    return Repair(
        reason=cause,
        problem=": ".join(filter(None, (sanitize.gist(sanitize.first_few(loops, 3), 100), cause, detail))),
        next=next_step(setback.cause, next(iter(loops), None), setback.finding, member),
        loops=loops,
        finding=setback.finding,
        since=setback.since,
    )


def _overdue(report: Report, now: datetime, member: ComposeMember | None) -> Iterator[Repair]:
    if (due := next_due(report.loops)) is None:
        return
    expected = max(due, report.written_at)
    if now > expected + _GRACE + timedelta(seconds=2 * report.wake_seconds):
        problem = f"no wake has ended since {report.written_at.astimezone(UTC):%Y-%m-%d %H:%M} UTC, and a run is due"
        yield Repair(reason="overdue", problem=problem, next=_with_commands("{wake}", member), since=expected)


@dataclass(frozen=True)
class Item:
    kind: Kind
    member: str
    title: str
    finding: str | None = None
    risk: str | None = None
    proof: str | None = None
    url: str | None = None
    since: datetime | None = None
    next: str | None = None
    """For a repair, the next step; for a pull request to fix, what is wrong with it."""


def inbox(members: Iterable[MemberView]) -> list[Item]:
    """The items by kind. Within a kind: the proven, then the least risky, then the oldest. Repairs go by member."""
    return sorted((item for member in members for item in _items(member)), key=_usefulness)


def _items(member: MemberView) -> Iterator[Item]:
    if member.health not in FINE:
        yield from _repairs(member)
    for found in member.report.findings if member.report else ():
        if kind := _KINDS.get(found.state):
            trouble = found.trouble if found.state in OPEN_STATES else None
            facts = (found.title, found.id, found.risk, found.proof, found.url, found.found_at)
            yield Item("fix" if trouble and kind == "merge" else kind, member.name, *facts, trouble)


def _repairs(member: MemberView) -> Iterator[Item]:
    explained = {repair.problem for repair in member.repairs}
    if (others := [problem for problem in member.problems if problem not in explained]) or not explained:
        yield Item("repair", member.name, f"{member.health}: {'; '.join(others)}".removesuffix(": "))
    for repair in member.repairs:
        state = repair.reason.replace("-", " ") if repair.reason in get_args(Health) else "failing"
        title = f"{state}: {repair.problem}"
        yield Item("repair", member.name, title, repair.finding, since=repair.since, next=repair.next)


def _usefulness(item: Item) -> tuple[int, bool, int, datetime, str]:
    risk = _RISKS.index(item.risk) if item.risk in _RISKS else len(_RISKS)
    since = item.since if item.since and item.kind != "repair" else datetime.min.replace(tzinfo=UTC)
    return get_args(Kind).index(item.kind), item.proof != "proven", risk, since, item.member
