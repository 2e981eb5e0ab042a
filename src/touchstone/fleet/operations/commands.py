"""Runs a `touchstone` command in members' containers."""

import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial

from docker import APIClient

from touchstone.core.errors import TouchstoneError
from touchstone.fleet.names import container_name
from touchstone.fleet.operations.containers import concurrently, container_state, explaining_docker, why_down
from touchstone.fleet.operations.docker_client import connect_docker

# An exec does not pass through the entry point, so it would keep the means to undo the network rules.
_TOUCHSTONE = ("setpriv", "--bounding-set", "-net_admin,-setpcap", "--inh-caps", "-all", "--", "touchstone")
_KEPT_BYTES = 1 << 20


@dataclass(frozen=True)
class Reply:
    """With no `exit_code`, `stderr` says why the member could not be asked."""

    member: str
    exit_code: int | None
    stdout: str
    stderr: str


def ask(slugs: Sequence[str], arguments: Sequence[str], at_once: int) -> Iterator[Reply]:
    with closing(connect_docker()) as client:
        yield from concurrently(partial(_reply, client.api, arguments), slugs, at_once)


def _reply(docker: APIClient, arguments: Sequence[str], slug: str) -> Reply:
    try:
        if down := why_down(slug, container_state(docker, slug)):
            return Reply(slug, None, "", down)
        with explaining_docker():
            return _execute(docker, arguments, slug)
    except TouchstoneError as error:
        return Reply(slug, None, "", str(error))


def _execute(docker: APIClient, arguments: Sequence[str], slug: str) -> Reply:
    execution = docker.exec_create(container_name(slug), [*_TOUCHSTONE, *arguments])["Id"]
    stdout, stderr = bytearray(), bytearray()
    with closing(docker.exec_start(execution, stream=True, demux=True)) as frames:
        for frame in frames:
            for kept, chunk in zip((stdout, stderr), frame, strict=True):
                kept.extend(chunk or b"")
                del kept[:-_KEPT_BYTES]
    # The output can end a moment before Docker knows the exit code.
    while (ending := docker.exec_inspect(execution))["Running"]:
        time.sleep(0.1)
    return Reply(slug, ending["ExitCode"], stdout.decode(errors="replace"), stderr.decode(errors="replace"))
