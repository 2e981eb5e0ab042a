"""Every member's health and report."""

import io
import tarfile
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TypeVar

from docker import APIClient
from docker.errors import NotFound
from pydantic import TypeAdapter, ValidationError

from touchstone.core import container
from touchstone.core.container import SETBACKS_FILE
from touchstone.core.errors import TouchstoneError
from touchstone.core.reporting.report import REPORT_FILE, MemberView, Report
from touchstone.fleet.names import container_name
from touchstone.fleet.operations.containers import (
    MISSING,
    STRAY,
    concurrently,
    connect_docker,
    container_state,
    explaining_docker,
    strays,
)
from touchstone.fleet.operations.health import Evidence, judge
from touchstone.fleet.operations.roster import roster
from touchstone.state.setbacks import WAKE_SETBACKS
from touchstone.system import container_health

_AT_ONCE = 8
_PATIENCE_SECONDS = 20
_RECORD = TypeAdapter(dict[str, object])
Parsed = TypeVar("Parsed")
_MEBIBYTE = 1 << 20
_LARGEST = 8 * _MEBIBYTE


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


def read_state_file(docker: APIClient, slug: str, name: str) -> bytes | None:
    """None when there is no such file."""
    with explaining_docker():
        try:
            chunks, _ = docker.get_archive(container_name(slug), f"{container.STATE}/{name}", chunk_size=_MEBIBYTE)
        except NotFound:
            return None
        packed = _bounded(chunks, name)
    try:
        with tarfile.open(fileobj=packed, mode="r:") as archive:
            entry = archive.next()
            if entry and entry.isfile() and entry.size <= _LARGEST and (content := archive.extractfile(entry)):
                return content.read()
    except tarfile.TarError as error:
        raise damaged(name, str(error)) from error
    raise damaged(name, "not an ordinary file")


def damaged(name: str, how: str) -> TouchstoneError:
    return TouchstoneError("report-damaged", f"{container.STATE}/{name} is damaged ({how}); the next wake rewrites it")


def _bounded(chunks: Iterable[bytes], name: str) -> io.BytesIO:
    packed = io.BytesIO()
    for chunk in chunks:
        packed.write(chunk)
        if packed.tell() > _LARGEST:
            raise damaged(name, f"larger than {_LARGEST // _MEBIBYTE} MiB")
    packed.seek(0)
    return packed
