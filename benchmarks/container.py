"""The image's size, and the memory of a member's container between wakes. Both need a Docker engine."""

import os
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Literal

from docker import DockerClient

from benchmarks import fixtures, hub
from benchmarks.subject import TIMEOUT_SECONDS, Measure, Sample, Subject
from touchstone.core.errors import TouchstoneError
from touchstone.core.limits import MIB
from touchstone.deploy.images import builder
from touchstone.deploy.images.image import Image
from touchstone.deploy.images.member_images import reference
from touchstone.fleet.names import container_name
from touchstone.fleet.operations.containers import connect_docker

Figure = Literal["resident", "cgroup"]
_measured: dict[Path, dict[Figure, int]] = {}

_PROJECT = """version = 1
name = "{name}"
[defaults.forge]
provider = "local"
[defaults.engine]
name = "command"
argv = ["true"]
[member."acme/{name}"]
path = "../{name}"
"""


class LeftOut(Exception):
    """Why a row cannot be measured on this machine."""


def image_size(_subject: Subject, agent_clis: Sequence[str]) -> Measure:
    """Every layer, unpacked, with those of the base."""
    with docker_engine() as client, _built(client, agent_clis) as name:
        size = Sample(sum(layer["Size"] for layer in client.images.get(name).history()) / MIB)
    return lambda: size


def idle_memory(subject: Subject, figure: Figure) -> Measure:
    """`resident` adds up the processes. `cgroup` is what the limit counts, with page cache and kernel memory."""
    used = Sample(_after_first_wake(subject)[figure] / MIB)
    return lambda: used


def idle_memory_with_hub(subject: Subject, members: int = 100) -> Measure:
    """A real member's resident memory, and its share of the peak of a real hub that simulated members have used."""
    with hub.running_hub(members) as running:
        hub.fill(running)
        hub.reservations(running, 40)
        running.send("/", None)
        share = running.peak_mib / members
    used = Sample(_after_first_wake(subject)["resident"] / MIB + share)
    return lambda: used


def _after_first_wake(subject: Subject) -> dict[Figure, int]:
    if subject.folder not in _measured:
        _measured[subject.folder] = _measure_member(subject)
    return _measured[subject.folder]


def _measure_member(subject: Subject) -> dict[Figure, int]:
    name = f"benchmark{os.getpid()}"
    container = container_name(f"acme/{name}")
    with docker_engine() as client, _built(client, []), _started(_fleet(subject, name)):
        _await_first_wake(client, container)
        processes = client.api.top(container, ps_args="-o pid,rss")["Processes"]
        charged = client.api.stats(container, stream=False)["memory_stats"]["usage"]
    return {"resident": sum(int(kibibytes) for _, kibibytes in processes) * 1024, "cgroup": charged}


def _fleet(subject: Subject, name: str) -> Path:
    """Its one member's first wake is a whole run, in which the agent finds nothing."""
    fixtures.member(subject, name, {"README.md": "An app.\n"})
    folder = subject.folder / f"{name}-fleet"
    fixtures.write(folder, {"touchstone-project.toml": _PROJECT.format(name=name)})
    subject.time(folder, "sync", "--compose", worked=lambda output: "written" in output)
    return folder


def _await_first_wake(client: DockerClient, container: str) -> None:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while "Z wake done" not in (log := client.api.logs(container).decode()) and time.monotonic() < deadline:
        time.sleep(0.2)
    if "no_change" not in log or "Z wake done" not in log:
        raise SystemExit(f"{container} did not finish a run:\n{log}")


@contextmanager
def docker_engine() -> Iterator[DockerClient]:
    try:
        client = connect_docker()
    except TouchstoneError:
        raise LeftOut("no Docker engine answers") from None
    with closing(client):
        yield client


@contextmanager
def _built(client: DockerClient, agent_clis: Sequence[str]) -> Iterator[str]:
    image = Image.of_installed_package(agent_clis)
    if builder.is_built(client, image):
        yield reference(image)
        return
    builder.build(client, image, lambda *_: None, fresh=False)
    try:
        yield reference(image)
    finally:
        # The parent layers stay, as the next build's cache.
        client.api.remove_image(reference(image), noprune=True)


@contextmanager
def _started(folder: Path) -> Iterator[None]:
    try:
        _compose(folder, "up", "--detach", "--no-build")
        yield
    finally:
        _compose(folder, "down", "--volumes")


def _compose(folder: Path, *arguments: str) -> None:
    # At this interval, the first wake comes within ten seconds.
    environment = {**os.environ, "TOUCHSTONE_CONTAINER_INTERVAL_SECONDS": "300"}
    command = ["docker", "compose", *arguments]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=TIMEOUT_SECONDS)
    if done.returncode:
        raise SystemExit(f"{command} failed:\n{done.stderr}")
