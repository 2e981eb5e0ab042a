"""Which fleet each container on the engine was rendered for."""

from collections.abc import Sequence
from pathlib import Path

from docker import APIClient

from touchstone.core.errors import TouchstoneError
from touchstone.fleet.names import FLEET_LABEL, MEMBER_LABEL, normalized
from touchstone.fleet.operations.containers import explaining_docker
from touchstone.fleet.operations.roster import roster
from touchstone.fleet.project.places import read_document

STRAY = "it has left the project file, but still runs; stop it with `docker compose up -d --remove-orphans`"
_PROJECT_LABEL = "com.docker.compose.project"


def strays(docker: APIClient, project_file: Path, slugs: Sequence[str]) -> list[str]:
    """This fleet's running containers that are members no more. Refuses if one of `slugs` is another fleet's."""
    data, members = read_document(project_file, "--project").data, roster(project_file)
    name, compose_project = normalized(str(data.get("name"))), data.get("compose_project")
    with explaining_docker():
        containers = docker.containers(all=True, filters={"label": FLEET_LABEL})
    found = []
    for container in containers:
        fleet, slug = container["Labels"][FLEET_LABEL], container["Labels"].get(MEMBER_LABEL, "")
        # A renamed fleet's containers have the old label until they are made again.
        ours = normalized(fleet) == name or container["Labels"].get(_PROJECT_LABEL, "") == compose_project
        if not ours and slug in slugs:
            message = f'the container of {slug} belongs to the fleet "{fleet}"; use its project file'
            raise TouchstoneError("other-fleet", message, path=str(project_file))
        if ours and slug not in members and container["State"] == "running":
            found.append(slug)
    return sorted(found)
