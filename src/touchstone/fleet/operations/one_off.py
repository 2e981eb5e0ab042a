"""Runs a command for every member: in its container if that runs, or else in a temporary one that wakes no loop."""

import json
import os
import uuid
from collections.abc import Callable, Collection, Generator, Sequence
from contextlib import closing, suppress
from functools import cache
from pathlib import Path

from docker import APIClient
from docker.errors import DockerException

from touchstone.core.errors import TouchstoneError
from touchstone.fleet.names import COMPOSE_FILE, service_name
from touchstone.fleet.operations.commands import KEPT_BYTES, Reply, reply_of
from touchstone.fleet.operations.containers import MISSING, concurrently, connect_docker, container_state
from touchstone.system import process

_LABEL = "touchstone.one-off"
_LONGEST_SECONDS = 6 * 3600
_SHOWN_CHARACTERS = 2000


def ask_everywhere(
    slugs: Sequence[str], arguments: Sequence[str], compose: Path, at_once: int, announce: Callable[[str], None]
) -> Generator[Reply, None, None]:
    """Yields the replies as they arrive. `announce` is called with each thing that is being waited for."""
    label = f"{_LABEL}={uuid.uuid4().hex}"
    with closing(connect_docker()) as client:
        idle = {slug for slug in slugs if not _is_running(client.api, slug)}
        if idle:
            announce("building any image that is missing")
        obstacles = prepare(compose, idle) if idle else {}

        def ask(slug: str) -> Reply:
            announce(slug)
            if slug not in idle:
                return reply_of(client.api, arguments, slug)
            if slug in obstacles:
                return Reply(slug, None, "", obstacles[slug])
            return _run_once(compose, slug, arguments, label)

        try:
            yield from concurrently(ask, slugs, at_once, in_order=False)
        finally:
            _remove(client.api, label)


def _is_running(docker: APIClient, slug: str) -> bool:
    """A frozen container counts, as it may hold the state's lock."""
    try:
        return container_state(docker, slug)["Status"] in ("running", "paused")
    except TouchstoneError as error:
        if error.code != MISSING:
            raise
        return False


def prepare(compose: Path, slugs: Collection[str]) -> dict[str, str]:
    """Makes the images, the network and the volumes, and starts nothing. Says why a member cannot run, by slug."""
    if not compose.is_file():
        fix = "run `touchstone sync --compose`, or give --compose PATH"
        return dict.fromkeys(slugs, f"it is not running, and there is no {compose}; {fix}")
    try:
        fault = _create(compose)
    except FileNotFoundError:
        return dict.fromkeys(slugs, "it is not running, and `docker` is not on PATH; install Docker with Compose")
    return _faults_by_image(compose, slugs, fault) if fault else {}


def _faults_by_image(compose: Path, slugs: Collection[str], whole: str) -> dict[str, str]:
    """Compose stops at the first image that it cannot make, so each is tried alone, by the service that builds it."""
    listed = _compose(compose, "config", "--format=json")
    if not listed.ok:
        return dict.fromkeys(slugs, whole)
    services = json.loads(listed.stdout)["services"]
    makers = {services[name].get("image"): name for name in sorted(services, key=lambda it: "build" in services[it])}

    @cache
    def fault_of(name: str) -> str | None:
        return next(filter(None, map(fault_of, services[name].get("depends_on", ()))), None) or _create(compose, name)

    images = {slug: services[name].get("image") for slug in slugs if (name := service_name(slug)) in services}
    return {slug: fault for slug, image in images.items() if (fault := fault_of(makers[image]))}


def _create(compose: Path, *services: str) -> str | None:
    done = _compose(compose, "create", "--no-recreate", *services)
    return None if done.ok else f"`docker compose create` failed; correct this, and try again:\n{_ending(done)}"


def _run_once(compose: Path, slug: str, arguments: Sequence[str], label: str) -> Reply:
    options = ("--rm", "--no-deps", "-T", "--label", label)
    done = _compose(compose, "run", *options, service_name(slug), "touchstone", *arguments)
    if done.timed_out:
        return Reply(slug, None, "", f"it did not finish in {_LONGEST_SECONDS // 3600} hours")
    if not done.ok and b"no such service" in done.stderr:
        return Reply(slug, None, "", f"{compose} has no service for it; run `touchstone sync --compose`")
    return Reply(slug, done.code, done.stdout.decode(errors="replace"), done.stderr.decode(errors="replace"))


def _compose(compose: Path, *arguments: str) -> process.Completed:
    # Naming the file would turn off Compose's own search for an override file.
    file = () if compose.name == COMPOSE_FILE.name else ("--file", compose.name)
    argv = ["docker", "compose", *file, *arguments]
    return process.run(argv, env=os.environ, cwd=compose.parent, timeout=_LONGEST_SECONDS, max_output=KEPT_BYTES)


def _ending(done: process.Completed) -> str:
    return done.output[-_SHOWN_CHARACTERS:]


def _remove(docker: APIClient, label: str) -> None:
    """Removes the temporary containers that an interruption has left."""
    with suppress(DockerException, OSError):
        for container in docker.containers(all=True, filters={"label": label}):
            with suppress(DockerException):
                docker.remove_container(container["Id"], force=True)
