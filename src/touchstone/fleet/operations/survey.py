"""What Docker knows of a fleet. A member that is not known to be well has its files read from its container."""

import io
import tarfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

from docker import APIClient
from docker.errors import NotFound
from pydantic import TypeAdapter, ValidationError

from touchstone.core import container
from touchstone.core.container import SETBACKS_FILE
from touchstone.core.errors import TouchstoneError
from touchstone.core.limits import MIB
from touchstone.core.reporting.health import assess
from touchstone.core.reporting.report import FINE, REPORT_FILE, Health, MemberView, Repair, Report, Setback
from touchstone.core.sanitize import shorten
from touchstone.fleet.names import FLEET_LABEL, HUB_LABEL, MEMBER_LABEL, container_name
from touchstone.fleet.operations.commands import run_in
from touchstone.fleet.operations.containers import (
    MISSING,
    STRAY,
    concurrently,
    connect_docker,
    container_state,
    explaining_docker,
    is_of_fleet,
    strays,
    why_down,
)
from touchstone.fleet.operations.hub_access import LARGEST_ANSWER, ByCommand
from touchstone.fleet.operations.hub_views import FIRST_WAKE, runner_of
from touchstone.fleet.project.outline import Outline
from touchstone.state.setbacks import WAKE_SETBACKS
from touchstone.system import clock, container_health
from touchstone.system.process import Completed

_AT_ONCE = 8
_TIMEOUT_SECONDS = 20
_RECORD = TypeAdapter(dict[str, object])
Parsed = TypeVar("Parsed")
_LARGEST = 8 * MIB
_LONGEST_PROBLEM = 300
_MOST_PROBLEMS = 20
_SEE_LOGS = "see `touchstone fleet logs`"


@dataclass(frozen=True)
class Observations:
    """What was read about a member. `container` is Docker's `State`; `unread` has an error per unreadable file."""

    container: dict[str, Any]
    supervisor: dict[str, object]
    report: Report | None
    unread: list[str]
    setbacks: dict[str, Setback] = field(default_factory=dict)


def assess_member(slug: str, observed: Observations) -> MemberView:
    health, problems, repairs = _health(slug, observed)
    repairs = repairs[:_MOST_PROBLEMS]
    lines = [shorten(" ".join(text.split()), _LONGEST_PROBLEM) for text in (*problems, *observed.unread)]
    shown = (*lines[:_MOST_PROBLEMS], *(repair.problem for repair in repairs))
    return MemberView(name=slug, health=health, problems=shown, repairs=tuple(repairs), report=observed.report)


def _health(slug: str, observed: Observations) -> tuple[Health, list[str], list[Repair]]:
    if down := why_down(slug, observed.container):
        return "down", [down], []
    report, member = observed.report, runner_of(slug, "compose")
    recorded, repairs = assess(report, observed.setbacks.values(), clock.now(), member)
    complaints = container_health.supervisor_complaints(observed.supervisor)
    late = _heartbeat_problems(observed.container)
    if late or observed.supervisor.get("last_wake") == "stuck":
        return "stuck", [*late, *complaints], repairs
    # The supervisor knows only that wakes fail, and the runner knows why.
    if recorded == "failing":
        return "failing", [], repairs
    if complaints:
        return "failing", complaints, repairs
    if observed.unread:
        return "unknown", [], repairs
    if report is None:
        return *_without_report(observed), []
    if recorded == "healthy" and not report.runs and any(loop.next_due for loop in report.loops):
        return "starting", [FIRST_WAKE], []
    return recorded, [], repairs


def _heartbeat_problems(container: dict[str, Any]) -> list[str]:
    """Problems that Docker's health check found. Only it can see that a heartbeat is late, as it shares the clock."""
    checks = container.get("Health") or {}
    if checks.get("Status") != "unhealthy" or not checks.get("Log"):
        return []
    last = checks["Log"][-1]
    if last["ExitCode"] not in (0, 1):
        return [f"Docker's health check cannot finish: {last['Output']}"]
    return (
        [f"{container_health.NOT_REPORTING}; {_SEE_LOGS}"] if container_health.NOT_REPORTING in last["Output"] else []
    )


def _without_report(observed: Observations) -> tuple[Health, list[str]]:
    if observed.supervisor.get("failed_wakes"):
        causes = [f"{each.cause}: {each.detail}" for each in observed.setbacks.values()]
        return "failing", [f"its wake failed before it could report; {_SEE_LOGS}", *causes]
    if observed.supervisor.get("last_wake"):
        return "unknown", [f"it has woken but left no report; {_SEE_LOGS}"]
    return "starting", [FIRST_WAKE]


@dataclass(frozen=True)
class Containers:
    """`listed` are those of every fleet on the engine. Without `docker`, `unavailable` says why."""

    outline: Outline
    docker: APIClient | None
    listed: Sequence[dict[str, Any]] = ()
    unavailable: str = ""

    @property
    def has_fleet(self) -> bool:
        return any(is_of_fleet(each, self.outline) for each in self.listed)

    @property
    def hub(self) -> ByCommand | None:
        found = (each["Id"] for each in self.listed if HUB_LABEL in each["Labels"] and is_of_fleet(each, self.outline))
        return ByCommand("its container", partial(self._run_in, hub)) if (hub := next(found, None)) else None

    def strays(self, slugs: Sequence[str]) -> list[str]:
        return strays(self.listed, self.outline, slugs)

    def views(self, slugs: Sequence[str], known: Mapping[str, MemberView], *, whole_fleet: bool) -> list[MemberView]:
        """`known` is what the hub says, by lower-case slug. Raises only for another fleet's container."""
        if self.docker is None:
            return [MemberView(name=slug, health="unknown", problems=(self.unavailable,)) for slug in slugs]
        left_behind, by_slug = self.strays(slugs), {each["Labels"].get(MEMBER_LABEL): each for each in self.listed}
        views = {
            slug: view for slug in slugs if (view := known.get(slug.lower())) and _is_enough(view, by_slug.get(slug))
        }
        doubtful = [slug for slug in slugs if slug not in views]
        for seen in concurrently(partial(_view, self.docker), doubtful, _AT_ONCE) if doubtful else ():
            views[seen.name] = _combined(seen, known.get(seen.name.lower()))
        unlisted = [MemberView(name=slug, health="unknown", problems=(STRAY,)) for slug in left_behind if whole_fleet]
        return [*(views[slug] for slug in slugs), *unlisted]

    def _run_in(self, container: str, argv: Sequence[str]) -> Completed:
        assert self.docker
        if next(each["State"] for each in self.listed if each["Id"] == container) != "running":
            raise TouchstoneError("hub-unavailable", "the hub is not running; start it with `docker compose up -d hub`")
        with explaining_docker():
            return run_in(self.docker, container, argv, LARGEST_ANSWER)


@contextmanager
def containers_of(outline: Outline) -> Iterator[Containers]:
    try:
        client = connect_docker()
    except TouchstoneError as error:
        yield Containers(outline, None, unavailable=str(error))
        return
    with closing(client):
        client.api.timeout = _TIMEOUT_SECONDS
        with explaining_docker():
            listed = client.api.containers(all=True, filters={"label": FLEET_LABEL})
        yield Containers(outline, client.api, listed)


def _is_enough(reported: MemberView, container: dict[str, Any] | None) -> bool:
    """Whether the hub's view needs no check in Docker. A member with no container may run on another platform."""
    if reported.is_elsewhere or container is None:
        return reported.is_elsewhere
    if reported.health in ("starting", "silent"):
        return False
    return container["State"] == "running" and "unhealthy" not in container["Status"]


def _combined(seen: MemberView, reported: MemberView | None) -> MemberView:
    if reported is None:
        return seen
    if reported.health == "paused" and seen.health in ("down", "missing"):
        return reported
    if seen.health in FINE and reported.health == "silent":
        return reported
    return seen if seen.report else seen.model_copy(update={"report": reported.report})


def _view(docker: APIClient, slug: str) -> MemberView:
    try:
        state = container_state(docker, slug)
    except TouchstoneError as error:
        return MemberView(name=slug, health="missing" if error.code == MISSING else "unknown", problems=(str(error),))
    unread: list[str] = []

    def read(name: str, parse: Callable[[bytes], Parsed]) -> Parsed | None:
        try:
            content = _read_state_file(docker, slug, name)
            return None if content is None else parse(content)
        except TouchstoneError as error:
            unread.append(str(error))
        except ValidationError as error:
            unread.append(str(_damaged(name, _first_fault(error))))
        return None

    # Docker starts a process for each file that it finds, so for a healthy member only the report is read.
    supervisor = read(container_health.TROUBLE_FILE, _RECORD.validate_json)
    report = read(REPORT_FILE, Report.model_validate_json)
    if not (supervisor or report or unread):
        supervisor = read(container_health.SUPERVISOR_FILE, _RECORD.validate_json)
        # A first wake may have ended meanwhile.
        report = read(REPORT_FILE, Report.model_validate_json)
    setbacks = read(SETBACKS_FILE, WAKE_SETBACKS.validate_json)
    return assess_member(slug, Observations(state, supervisor or {}, report, unread, setbacks or {}))


def _first_fault(error: ValidationError) -> str:
    fault = error.errors()[0]
    if fault["loc"] == ("version",):
        return "or written by another version of Touchstone"
    return f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}".removeprefix(": ")


def _read_state_file(docker: APIClient, slug: str, name: str) -> bytes | None:
    """A file of the member's state, or None. This runs nothing in the container, and works when it is stopped."""
    with explaining_docker():
        try:
            chunks, _ = docker.get_archive(container_name(slug), f"{container.STATE}/{name}", chunk_size=MIB)
        except NotFound:
            return None
        packed = _read_limited(chunks, name)
    try:
        with tarfile.open(fileobj=packed, mode="r:") as archive:
            entry = archive.next()
            if entry and entry.isfile() and entry.size <= _LARGEST and (content := archive.extractfile(entry)):
                return content.read()
    except tarfile.TarError as error:
        raise _damaged(name, str(error)) from error
    raise _damaged(name, "not an ordinary file")


def _damaged(name: str, how: str) -> TouchstoneError:
    return TouchstoneError("report-damaged", f"{container.STATE}/{name} is damaged ({how}); the next wake rewrites it")


def _read_limited(chunks: Iterable[bytes], name: str) -> io.BytesIO:
    packed = io.BytesIO()
    for chunk in chunks:
        packed.write(chunk)
        if packed.tell() > _LARGEST:
            raise _damaged(name, f"larger than {_LARGEST // MIB} MiB")
    packed.seek(0)
    return packed
