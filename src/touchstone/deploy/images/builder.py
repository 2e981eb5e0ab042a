"""Builds images through the Docker engine, and tags them for a registry."""

import logging
import os
import re
import tempfile
from collections import deque
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import docker
from docker.errors import ImageNotFound

from touchstone.core.container import BASE_VARIABLE, DEFAULT_BASE
from touchstone.core.errors import TouchstoneError
from touchstone.deploy.images.image import NETWORK_VARIABLE, Image
from touchstone.deploy.images.member_images import reference
from touchstone.fleet.operations.containers import explaining_docker
from touchstone.system import process
from touchstone.toolchains.catalog import BUILD_VARIABLES, NOT_IN_IMAGE

log = logging.getLogger(__name__)
_STEP = re.compile(r"Step (\d+)/(\d+) : (.*)")
_LINES_KEPT = 20

OnStep = Callable[[int, int, str], None]


def is_built(client: docker.DockerClient, image: Image) -> bool:
    with explaining_docker():
        try:
            client.images.get(reference(image))
        except ImageNotFound:
            return False
    return True


def build(client: docker.DockerClient, image: Image, on_step: OnStep, *, fresh: bool) -> None:
    """Builds the image, without the cache if `fresh`. Calls `on_step(number, total, instruction)` at each step."""
    arguments = {"BASE_IMAGE": os.environ.get(BASE_VARIABLE) or DEFAULT_BASE, **image.build_arguments}
    arguments |= process.inherited(*BUILD_VARIABLES) if image.uses_mirrors else {}
    with tempfile.TemporaryDirectory() as folder:
        image.write(Path(folder))
        with explaining_docker():
            events = client.api.build(
                path=str(Path(folder, image.context)),
                tag=reference(image),
                buildargs=arguments,
                network_mode=os.environ.get(NETWORK_VARIABLE) or None,
                nocache=fresh,
                rm=True,
                forcerm=True,
                decode=True,
            )
            _follow(events, on_step)


def tag_for(client: docker.DockerClient, image: Image, registry: str) -> str:
    name = reference(image, registry)
    with explaining_docker():
        client.api.tag(reference(image), name.rpartition(":")[0], image.tag)
    return name


def _follow(events: Iterable[dict[str, Any]], on_step: OnStep) -> None:
    last: deque[str] = deque(maxlen=_LINES_KEPT)
    for event in events:
        if "error" in event:
            raise TouchstoneError("image-build-failed", "\n  | ".join([event["error"].strip(), *last]))
        text = event.get("stream", "")
        if step := _STEP.match(text):
            last.clear()
            on_step(int(step[1]), int(step[2]), " ".join(step[3].split()))
        for line in text.splitlines():
            if line.startswith(NOT_IN_IMAGE):
                log.warning("%s", line)
        last.extend(line for line in text.splitlines() if line.strip())
