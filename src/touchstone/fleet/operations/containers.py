"""Connects to Docker, finds members' containers, and turns Docker's failures into clear errors."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from multiprocessing.pool import ThreadPool
from typing import Any, TypeVar

import docker
from docker import APIClient
from docker.context import ContextAPI
from docker.errors import APIError, DockerException, NotFound
from urllib3.exceptions import HTTPError

from touchstone.core.errors import TouchstoneError
from touchstone.fleet.names import FLEET_LABEL, MEMBER_LABEL, container_name, normalized, service_name
from touchstone.fleet.project.outline import Outline

MISSING = "container-missing"
Answer = TypeVar("Answer")
_POOL_SIZE = 64
STRAY = "it has left the project file, but still runs; stop it with `docker compose up -d --remove-orphans`"
_PROJECT_LABEL = "com.docker.compose.project"


@contextmanager
def explaining_docker() -> Iterator[None]:
    try:
        yield
    except APIError as error:
        raise TouchstoneError("docker-refused", f"Docker refused: {error.explanation or error}") from error
    except (DockerException, HTTPError, OSError) as error:
        raise TouchstoneError("docker-lost", f"Docker stopped answering ({error}); check `docker info`") from error


def container_state(docker: APIClient, slug: str) -> dict[str, Any]:
    with explaining_docker():
        try:
            return dict(docker.inspect_container(container_name(slug))["State"])
        except NotFound:
            # The advice starts every service, since another one may be the one that builds this image.
            fix = "run `docker compose up -d`, after `touchstone sync --compose` if the member is new"
            raise TouchstoneError(MISSING, f"it has no container; {fix}") from None


def why_down(slug: str, state: dict[str, Any]) -> str | None:
    status, code = state["Status"], state["ExitCode"]
    if status == "running":
        return None
    if status == "paused":
        return f"its container is frozen; run `docker unpause {container_name(slug)}`"
    if status == "restarting":
        return f"its container keeps restarting (exit {code}); see `touchstone fleet logs --member {slug}`"
    ending = "out of memory" if state["OOMKilled"] else f"exit {code}" if status == "exited" else status
    return f"its container is stopped ({ending}); start it with `docker compose up -d {service_name(slug)}`"


def concurrently(
    task: Callable[[str], Answer], slugs: Sequence[str], at_once: int, *, in_order: bool = True
) -> Iterator[Answer]:
    """Yields each `task(slug)`. Unlike a ThreadPoolExecutor, it waits for no task when it is interrupted."""
    with ThreadPool(max(1, min(at_once, len(slugs)))) as pool:
        yield from (pool.imap if in_order else pool.imap_unordered)(task, slugs)


def connect_docker() -> docker.DockerClient:
    """Connects to the engine that `docker` would use: DOCKER_HOST if it is set, or else the current context."""
    try:
        return _connect()
    except (DockerException, OSError, ValueError) as error:
        message = (
            f"Docker cannot be reached ({_first_cause(error)}); start it, and check that `docker info` works for you"
        )
        raise TouchstoneError("docker-unavailable", message) from error


def _connect() -> docker.DockerClient:
    if host := os.environ.get("DOCKER_HOST"):
        return docker.from_env(max_pool_size=_POOL_SIZE, use_ssh_client=host.startswith("ssh:"))
    context = ContextAPI.get_context(os.environ.get("DOCKER_CONTEXT") or None)
    if context is None:
        raise DockerException("the current context does not exist")
    host = context.Host or ""
    return docker.DockerClient(
        host, tls=context.TLSConfig or False, max_pool_size=_POOL_SIZE, use_ssh_client=host.startswith("ssh:")
    )


def _first_cause(error: BaseException) -> str:
    while earlier := error.__cause__ or error.__context__:
        error = earlier
    return getattr(error, "strerror", None) or str(error)


def is_of_fleet(container: dict[str, Any], outline: Outline) -> bool:
    """A renamed fleet's containers have the old label until they are recreated."""
    labels = container["Labels"]
    is_named = normalized(labels[FLEET_LABEL]) == normalized(outline.name)
    return is_named or labels.get(_PROJECT_LABEL, "") == outline.compose_project


def strays(containers: Sequence[dict[str, Any]], outline: Outline, slugs: Sequence[str]) -> list[str]:
    """Former members whose containers still run. Raises if another fleet owns the container of one of `slugs`."""
    found, members, wanted = [], set(outline.slugs), set(slugs)
    for container in containers:
        slug, ours = container["Labels"].get(MEMBER_LABEL), is_of_fleet(container, outline)
        if not ours and slug in wanted:
            fleet = container["Labels"][FLEET_LABEL]
            message = f'the container of {slug} belongs to the fleet "{fleet}"; use its project file'
            raise TouchstoneError("other-fleet", message, path=str(outline.path))
        if ours and slug and slug not in members and container["State"] == "running":
            found.append(slug)
    return sorted(found)
