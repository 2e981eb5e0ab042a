"""`sync --compose`: the Compose file, the build context and the secret files."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from touchstone.core.errors import ConfigError, Problem
from touchstone.deploy import generated, volumes
from touchstone.deploy.compose import file as compose_file
from touchstone.deploy.compose import secret_files
from touchstone.deploy.compose.secret_files import Inspection
from touchstone.deploy.compose.services import Service, loopback_warnings, plan_services
from touchstone.deploy.images.image import Image, context_refusals, write_contexts
from touchstone.deploy.images.member_images import plan_images
from touchstone.deploy.images.missing_toolchains import missing_toolchains
from touchstone.deploy.rendering import Rendering, compared, written
from touchstone.fleet.names import secret_file
from touchstone.fleet.project.loader import Project


def sync_compose(project: Project, path: Path, *, check: bool) -> Rendering:
    """Render the fleet at `path`; with `check`, only compare. A refusal comes before any write."""
    services, problems = plan_services(project)
    problems += _destination_refusals(path, services)
    if problems:
        raise ConfigError(problems)
    name, notes = volumes.compose_project(project, path)
    if problems := [*(note for note in notes if note.severity == "error"), *volumes.compose_refusals(project, path)]:
        raise ConfigError(problems)
    images = plan_images(project)
    text = compose_file.render(project.name, name, services, images, path.parent.resolve())
    warnings = [*notes, *loopback_warnings(project, "container"), *missing_toolchains(project)]
    if check:
        # Git ignores the contexts and the secret files, so a fresh clone that lacks them has not drifted.
        present = (image for image in images.contexts if (path.parent / image.context).exists())
        stale = (path.parent / image.context for image in present if not image.is_written(path.parent))
        return Rendering({path: compared(path, text), **dict.fromkeys(stale, "drifted")}, warnings)
    inspections = _write(path.parent, services, images.contexts)
    warnings += [Problem("secret-file", fault, "warning") for each in inspections.values() for fault in each.faults]
    return Rendering({path: written(path, text)}, warnings, _next_steps(path, inspections))


def _destination_refusals(path: Path, services: Sequence[Service]) -> list[Problem]:
    return [
        *generated.refuse_destination(path, compose_file.HEADER, "compose.yaml"),
        *context_refusals(path.parent),
        *secret_files.folder_refusals(path.parent, (service.name for service in services)),
    ]


def _write(folder: Path, services: Sequence[Service], images: Sequence[Image]) -> dict[Path, Inspection]:
    """Write what the Compose file refers to, and say how each secret file stands."""
    folder.mkdir(parents=True, exist_ok=True)
    write_contexts(folder, images)
    secret_files.prepare_folder(folder)
    inspections = {}
    for service in services:
        file, variables = folder / secret_file(service.name), service.secret_variables
        created = secret_files.create(file, service.slug, variables)
        inspections[file] = Inspection(blank=variables) if created else secret_files.inspect(file, variables)
    return inspections


def _next_steps(path: Path, inspections: dict[Path, Inspection]) -> list[str]:
    blank = [f"  {file}: {', '.join(found.blank)}" for file, found in inspections.items() if found.blank]
    # Naming the file turns off Compose's own search for an override file, so the search is preferred.
    if path.name != "compose.yaml":
        start = f"docker compose -f {shlex.quote(str(path))}"
    elif path.parent.samefile(Path.cwd()):
        start = "docker compose"
    else:
        start = f"cd {shlex.quote(str(path.parent))} && docker compose"
    return [
        *(["Fill in the secrets that are still blank:", *blank, ""] if blank else []),
        "Propose each member's configuration with `touchstone sync --pr`, and merge the proposals.",
        "Then start the fleet:",
        f"  {start} up -d --remove-orphans",
    ]
