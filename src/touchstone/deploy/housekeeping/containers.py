"""What a Compose fleet has in Docker. Only what Compose labelled with the fleet's project is touched."""

import os
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from docker import APIClient
from docker.errors import APIError, NotFound

from touchstone.core import container
from touchstone.deploy.compose.supervisor import STOP_SECONDS
from touchstone.deploy.housekeeping.steps import Item, Left, Stage, Step
from touchstone.deploy.images.image import NAME
from touchstone.fleet.names import FLEET_LABEL, MEMBER_LABEL
from touchstone.fleet.operations.commands import run_in
from touchstone.fleet.operations.containers import explaining_docker
from touchstone.state.folder import Busy

_COMPOSE = "com.docker.compose"
_LOCK = f"{container.STATE}/{container.LOCK_FILE}"
_TAG = r"\d[\w.-]*-[0-9a-f]{12}"
_OWN_TAG = re.compile(f"{NAME}:{_TAG}")
_BUILT = re.compile(rf'^ +image: "?{NAME}:(\$\{{TOUCHSTONE_VERSION:-)?({_TAG})\}}?"?$', re.MULTILINE)
_HELD = 75
_IS_IDLE = ("sh", "-c", f"test ! -e {_LOCK} || flock --nonblock --conflict-exit-code {_HELD} {_LOCK} true")


def in_docker(docker: APIClient, project: str, own_volumes: Collection[str], built: Collection[str]) -> list[Item]:
    """`own_volumes` are those that the project file names itself. Raises `Busy` if a member is in a run."""
    with explaining_docker():
        return list(_items(docker, project, own_volumes, built))


def _items(docker: APIClient, project: str, own_volumes: Collection[str], built: Collection[str]) -> Iterator[Item]:
    of_project = {"label": f"{_COMPOSE}.project={project}"}
    everything = docker.containers(all=True)
    # A container inherits its image's labels, but only those that Compose made have this one.
    labelled = (each for each in everything if f"{_COMPOSE}.config-hash" in (each["Labels"] or {}))
    listed = sorted((each for each in labelled if each["Labels"].get(f"{_COMPOSE}.project") == project), key=_name)
    ours = [each for each in listed if FLEET_LABEL in each["Labels"]]
    others = [each for each in everything if each not in ours]
    for each in listed:
        if each in ours:
            _refuse_during_a_run(docker, each)
            yield _step(
                Stage.STOP, f"stop and delete the container {_name(each)}", partial(_remove, docker, each["Id"])
            )
        else:
            yield Left(f"the container {_name(each)}, which is your own", f"run `docker rm -f {_name(each)}`")
    mounted = {mount.get("Name") for each in others for mount in each["Mounts"] or ()}
    for volume in sorted(docker.volumes(filters=of_project)["Volumes"] or (), key=lambda each: each["Name"]):
        name, key = volume["Name"], volume["Labels"].get(f"{_COMPOSE}.volume", "")
        if (
            key in own_volumes or key == "touchstone-hub" or key.startswith("touchstone-state-")
        ) and name not in mounted:
            yield _step(Stage.DATA, f"delete the volume {name}, with its state", partial(docker.remove_volume, name))
        else:
            yield Left(f"the volume {name}, which is not ours alone", f"run `docker volume rm {name}`")
    joined = {name for each in others for name in each["NetworkSettings"]["Networks"] or ()}
    for network in sorted(docker.networks(filters=of_project), key=lambda each: each["Name"]):
        name = network["Name"]
        if network["Labels"].get(f"{_COMPOSE}.network") == "default" and name not in joined:
            yield _step(Stage.DATA, f"delete the network {name}", partial(docker.remove_network, network["Id"]))
        else:
            yield Left(f"the network {name}, which is not ours alone", f"run `docker network rm {name}`")
    yield from _images(docker, built, ours, others)


def _images(docker: APIClient, built: Collection[str], ours: list[Any], others: list[Any]) -> Iterator[Item]:
    """An image is named by its content, so another fleet may be running the one that this fleet built."""
    wanted = {*built, *(each["Image"] for each in ours if _OWN_TAG.fullmatch(each["Image"]))}
    used_elsewhere = {each["ImageID"] for each in others}
    tags = {tag: image["Id"] for image in docker.images(NAME) for tag in image["RepoTags"] or ()}
    for tag in sorted(wanted & tags.keys()):
        if tags[tag] in used_elsewhere:
            yield Left(f"the image {tag}, which another container uses", f"run `docker image rm {tag}` once none does")
        else:
            yield _step(Stage.DATA, f"delete the image {tag}", partial(docker.remove_image, tag))
    if tags.keys() - wanted:
        yield Left("images of earlier versions or other fleets", f"`docker image ls {NAME}` lists them to delete")


def built_by(compose_text: str) -> set[str]:
    """The images that a rendered Compose file builds, by the names that Compose gives them in this shell."""
    version = os.environ.get("TOUCHSTONE_VERSION")
    return {f"{NAME}:{(varies and version) or tag}" for varies, tag in _BUILT.findall(compose_text)}


def _name(listed: dict[str, Any]) -> str:
    return str(listed["Names"][0]).lstrip("/")


def _refuse_during_a_run(docker: APIClient, listed: dict[str, Any]) -> None:
    slug, state = listed["Labels"].get(MEMBER_LABEL), listed["State"]
    if slug and state == "paused":
        raise Busy("already-running", f"{slug} may be frozen in a run; run `docker unpause {_name(listed)}` first")
    # Docker refuses if the container has just stopped.
    with suppress(APIError):
        if slug and state == "running" and run_in(docker, listed["Id"], _IS_IDLE, 1000).code == _HELD:
            raise Busy("already-running", f"a run is going on in {slug}; wait for it to end")


def _remove(docker: APIClient, identifier: str) -> None:
    docker.stop(identifier, timeout=STOP_SECONDS + 15)
    docker.remove_container(identifier)


def _step(stage: Stage, what: str, call: Callable[[], object]) -> Step:
    def undo() -> None:
        with explaining_docker(), suppress(NotFound):
            call()

    return Step(stage, what, undo)
