"""Reaches members' containers, several at a time."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from multiprocessing.pool import ThreadPool
from typing import Any, TypeVar

from docker import APIClient
from docker.errors import APIError, DockerException, NotFound
from urllib3.exceptions import HTTPError

from touchstone.core.errors import TouchstoneError
from touchstone.fleet.names import container_name, service_name

MISSING = "container-missing"
Answer = TypeVar("Answer")


def how_to_start(slug: str) -> str:
    return f"`docker compose up -d {service_name(slug)}`"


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
            # Not this service alone: another one may carry its image's build.
            fix = "run `touchstone sync --compose`, then `docker compose up -d`"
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
    return f"its container is stopped ({ending}); start it with {how_to_start(slug)}"


def concurrently(task: Callable[[str], Answer], slugs: Sequence[str], at_once: int) -> Iterator[Answer]:
    """In the order of `slugs`. An interruption starts no more tasks and, unlike an executor's, waits for none."""
    with ThreadPool(max(1, min(at_once, len(slugs)))) as pool:
        yield from pool.imap(task, slugs)
