"""Every member's health and report."""

from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TypeVar

from docker import APIClient
from pydantic import TypeAdapter, ValidationError

from touchstone.core.container import SETBACKS_FILE
from touchstone.core.errors import TouchstoneError
from touchstone.core.reporting.report import REPORT_FILE, MemberView, Report
from touchstone.fleet.operations.containers import MISSING, concurrently, container_state
from touchstone.fleet.operations.docker_client import connect_docker
from touchstone.fleet.operations.health import Evidence, judge
from touchstone.fleet.operations.placement import STRAY, strays
from touchstone.fleet.operations.roster import roster
from touchstone.fleet.operations.state_files import damaged, read_state_file
from touchstone.state.setbacks import WAKE_SETBACKS
from touchstone.system import container_health

_AT_ONCE = 8
_PATIENCE_SECONDS = 20
_RECORD = TypeAdapter(dict[str, object])
Parsed = TypeVar("Parsed")


def survey(project_file: Path, members: Sequence[str] = ()) -> list[MemberView]:
    """Raises only for an unreadable project file, a name in `members` that it lacks, or another fleet's member."""
    slugs = roster(project_file, members)
    try:
        client = connect_docker()
    except TouchstoneError as error:
        return [MemberView(name=slug, health="unknown", problems=(str(error),)) for slug in slugs]
    with closing(client):
        client.api.timeout = _PATIENCE_SECONDS
        left_behind = strays(client.api, project_file, slugs)
        views = list(concurrently(partial(_view, client.api), slugs, _AT_ONCE))
    return views + [MemberView(name=slug, health="unknown", problems=(STRAY,)) for slug in left_behind if not members]


def _view(docker: APIClient, slug: str) -> MemberView:
    try:
        state = container_state(docker, slug)
    except TouchstoneError as error:
        return MemberView(name=slug, health="missing" if error.code == MISSING else "unknown", problems=(str(error),))
    unread: list[str] = []

    def read(name: str, parse: Callable[[bytes], Parsed]) -> Parsed | None:
        try:
            content = read_state_file(docker, slug, name)
            return None if content is None else parse(content)
        except TouchstoneError as error:
            unread.append(str(error))
        except ValidationError as error:
            unread.append(str(damaged(name, _first_fault(error))))
        return None

    # Docker starts a process for each file that it finds, so a member that is well costs one: its report.
    supervisor = read(container_health.TROUBLE_FILE, _RECORD.validate_json)
    report = read(REPORT_FILE, Report.model_validate_json)
    if not (supervisor or report or unread):
        supervisor = read(container_health.SUPERVISOR_FILE, _RECORD.validate_json)
        # A first wake may have ended meanwhile.
        report = read(REPORT_FILE, Report.model_validate_json)
    setbacks = read(SETBACKS_FILE, WAKE_SETBACKS.validate_json)
    return judge(slug, Evidence(state, supervisor or {}, report, unread, setbacks or {}))


def _first_fault(error: ValidationError) -> str:
    fault = error.errors()[0]
    if fault["loc"] == ("version",):
        return "or written by another version of Touchstone"
    return f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}".removeprefix(": ")
