"""The commands to suggest next, as they must be typed for this Compose file and project file."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from touchstone.fleet.names import COMPOSE_FILE, PROJECT_FILE


def compose_command(path: Path) -> str:
    # Naming the file turns off Compose's own search for an override file, so the search is preferred.
    if path.name != COMPOSE_FILE.name:
        return f"docker compose -f {shlex.quote(str(path))}"
    if path.parent.resolve() == Path.cwd():
        return "docker compose"
    return f"cd {shlex.quote(str(path.parent))} && docker compose"


def fleet_command(words: Sequence[str], compose: Path, project: Path) -> str:
    named = (("--project", project, PROJECT_FILE), ("--compose", compose, COMPOSE_FILE))
    options = [word for flag, path, usual in named if path.absolute() != usual.absolute() for word in (flag, str(path))]
    return shlex.join(["touchstone", "fleet", *words, *options])
