"""Runs `touchstone` commands in members' containers, and reads the containers' logs."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from queue import Queue
from threading import Thread

from docker import APIClient

from touchstone.core.errors import TouchstoneError
from touchstone.fleet.names import container_name
from touchstone.fleet.operations.containers import (
    concurrently,
    connect_docker,
    container_state,
    explaining_docker,
    why_down,
)
from touchstone.system.process import Completed

# `docker exec` skips the entry point, so the capabilities that could undo the network rules are dropped here.
_TOUCHSTONE = ("setpriv", "--bounding-set", "-net_admin,-setpcap", "--inh-caps", "-all", "--", "touchstone")
KEPT_BYTES = 8 << 20
_LONGEST_LINE = 1 << 16
_WAITING_LINES = 1000


@dataclass(frozen=True)
class Reply:
    """A command's result in one member. If it could not be run, `exit_code` is None and `stderr` says why."""

    member: str
    exit_code: int | None
    stdout: str
    stderr: str


def ask(slugs: Sequence[str], arguments: Sequence[str], at_once: int) -> Iterator[Reply]:
    with closing(connect_docker()) as client:
        yield from concurrently(partial(reply_of, client.api, arguments), slugs, at_once)


def reply_of(docker: APIClient, arguments: Sequence[str], slug: str) -> Reply:
    try:
        if down := why_down(slug, container_state(docker, slug)):
            return Reply(slug, None, "", down)
        with explaining_docker():
            return _execute(docker, arguments, slug)
    except TouchstoneError as error:
        return Reply(slug, None, "", str(error))


def _execute(docker: APIClient, arguments: Sequence[str], slug: str) -> Reply:
    done = run_in(docker, container_name(slug), [*_TOUCHSTONE, *arguments], KEPT_BYTES)
    return Reply(slug, done.code, done.stdout.decode(errors="replace"), done.stderr.decode(errors="replace"))


def run_in(docker: APIClient, container: str, argv: Sequence[str], kept_bytes: int) -> Completed:
    execution = docker.exec_create(container, list(argv))["Id"]
    stdout, stderr = bytearray(), bytearray()
    with closing(docker.exec_start(execution, stream=True, demux=True)) as frames:
        for frame in frames:
            for kept, chunk in zip((stdout, stderr), frame, strict=True):
                kept.extend(chunk or b"")
                del kept[:-kept_bytes]
    # The output can end a moment before Docker knows the exit code.
    while (ending := docker.exec_inspect(execution))["Running"]:
        time.sleep(0.01)
    return Completed(ending["ExitCode"], bytes(stdout), bytes(stderr))


@dataclass(frozen=True)
class Line:
    """A line of a member's log or, if `is_error`, the reason that the log could not be read."""

    member: str
    text: str
    is_error: bool = False


def read_logs(slugs: Sequence[str], tail: int, *, follow: bool) -> Iterator[Line]:
    """Yields one member's lines after another's. With `follow`, yields lines as they arrive until all have stopped."""
    with closing(connect_docker()) as client:
        logs = [_log(client.api, slug, tail, follow) for slug in slugs]
        yield from _interleaved(logs) if follow else (line for log in logs for line in log)


def whole_lines(chunks: Iterable[bytes]) -> Iterator[str]:
    """Joins chunks into lines. A very long line is truncated, not split, as half a secret would not be redacted."""
    unfinished = b""
    for chunk in chunks:
        *lines, rest = (unfinished + chunk).split(b"\n")
        unfinished = rest[:_LONGEST_LINE]
        yield from (line[:_LONGEST_LINE].decode(errors="replace") for line in lines)
    if unfinished:
        yield unfinished.decode(errors="replace")


def _log(docker: APIClient, slug: str, tail: int, follow: bool) -> Iterator[Line]:
    try:
        container_state(docker, slug)
        with explaining_docker():
            chunks = docker.logs(container_name(slug), stream=True, follow=follow, tail=tail)
            yield from (Line(slug, text) for text in whole_lines(chunks))
    except TouchstoneError as error:
        yield Line(slug, str(error), is_error=True)


def _interleaved(logs: Sequence[Iterator[Line]]) -> Iterator[Line]:
    arrivals: Queue[Line | None] = Queue(_WAITING_LINES)

    def forward(log: Iterator[Line]) -> None:
        try:
            for line in log:
                arrivals.put(line)
        finally:
            arrivals.put(None)

    for log in logs:
        Thread(target=forward, args=(log,), daemon=True).start()
    for _ in logs:
        yield from iter(arrivals.get, None)
