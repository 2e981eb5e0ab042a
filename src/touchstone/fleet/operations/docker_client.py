"""The Docker engine that the `docker` command would use."""

import os

import docker
from docker.context import ContextAPI
from docker.errors import DockerException

from touchstone.core.errors import TouchstoneError

POOL_SIZE = 64


def connect_docker() -> docker.DockerClient:
    """A client whose engine has answered. DOCKER_HOST wins over the current context."""
    try:
        return _connect()
    except (DockerException, OSError, ValueError) as error:
        message = (
            f"Docker cannot be reached ({_first_cause(error)}); start it, and check that `docker info` works for you"
        )
        raise TouchstoneError("docker-unavailable", message) from error


def _connect() -> docker.DockerClient:
    if host := os.environ.get("DOCKER_HOST"):
        return docker.from_env(max_pool_size=POOL_SIZE, use_ssh_client=host.startswith("ssh:"))
    context = ContextAPI.get_context(os.environ.get("DOCKER_CONTEXT") or None)
    if context is None:
        raise DockerException("the current context does not exist")
    host = context.Host or ""
    return docker.DockerClient(
        host, tls=context.TLSConfig or False, max_pool_size=POOL_SIZE, use_ssh_client=host.startswith("ssh:")
    )


def _first_cause(error: BaseException) -> str:
    while earlier := error.__cause__ or error.__context__:
        error = earlier
    return getattr(error, "strerror", None) or str(error)
