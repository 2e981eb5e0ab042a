"""`sync --compose`: the Compose file, the build context and the secret files."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from touchstone.core import container
from touchstone.core.errors import ConfigError, Problem, TouchstoneError
from touchstone.core.lazy import LazyModule
from touchstone.deploy import generated, hub_secrets, secret_files, volumes
from touchstone.deploy.compose import file as compose_file
from touchstone.deploy.compose import secrets
from touchstone.deploy.compose.advice import compose_command, fleet_command
from touchstone.deploy.compose.file import Mount, Service
from touchstone.deploy.images.image import Image, context_refusals, write_contexts
from touchstone.deploy.images.member_images import missing_toolchains, plan_images
from touchstone.deploy.rendering import Rendering, compared, loopback_warnings, written
from touchstone.deploy.secret_files import Inspection
from touchstone.fleet.names import secret_file, service_name
from touchstone.fleet.project.loader import Project
from touchstone.fleet.project.member import Member

if TYPE_CHECKING:
    from touchstone.context.harness import external as harness_source
    from touchstone.forges import connect as forges
    from touchstone.system import git
else:
    forges = LazyModule("touchstone.forges.connect")
    git = LazyModule("touchstone.system.git")
    harness_source = LazyModule("touchstone.context.harness.external")


def sync_compose(project: Project, path: Path, *, check: bool) -> Rendering:
    """Writes the fleet's files at `path`, or with `check` only compares them. Any refusal comes before a write."""
    services, problems = _plan_services(project)
    problems += _destination_refusals(path, services)
    if problems:
        raise ConfigError(problems)
    name, notes = volumes.compose_project(project, path)
    if problems := [*(note for note in notes if note.severity == "error"), *volumes.compose_refusals(project, path)]:
        raise ConfigError(problems)
    images = plan_images(project)
    text = compose_file.render(project, name, services, images, path.parent.resolve())
    warnings = [*notes, *loopback_warnings(project, "container"), *images.survey.warnings, *missing_toolchains(project)]
    if check:
        # Git ignores the contexts and the secret files, so a fresh clone that lacks them has not drifted.
        present = (image for image in images.in_use if (path.parent / image.context).exists())
        stale = (path.parent / image.context for image in present if not image.is_written(path.parent))
        return Rendering({path: compared(path, text), **dict.fromkeys(stale, "drifted")}, warnings)
    images.survey.keep()
    inspections = _write(path.parent, services, images.in_use)
    warnings += [Problem("secret-file", fault, "warning") for each in inspections.values() for fault in each.faults]
    return Rendering(
        {path: written(path, text)}, warnings, _secret_steps(inspections, path, project), _start_steps(path, project)
    )


def _destination_refusals(path: Path, services: Sequence[Service]) -> list[Problem]:
    return [
        *generated.refuse_destination(path, compose_file.HEADER, "compose.yaml"),
        *context_refusals(path.parent),
        *secrets.folder_refusals(path.parent, (service.name for service in services)),
    ]


def _write(folder: Path, services: Sequence[Service], images: Sequence[Image]) -> dict[Path, Inspection]:
    """Writes the build contexts and any missing secret files. Returns what each secret file still needs."""
    folder.mkdir(parents=True, exist_ok=True)
    write_contexts(folder, images)
    hub_secrets.write_tokens(folder, (service.member.slug for service in services))
    inspections = {}
    for service in services:
        file, variables = folder / secret_file(service.name), secret_files.needed_variables(service.member.settings)
        created = secret_files.create(file, service.member.slug, variables)
        inspections[file] = Inspection(blank=variables) if created else secret_files.inspect(file, variables)
    return inspections


def _secret_steps(inspections: dict[Path, Inspection], path: Path, project: Project) -> list[str]:
    if not (names := secrets.blank_names(inspections)):
        return []
    command = fleet_command(["secret", "set", *names], path, project.path)
    return ["These secrets are still blank:", *secrets.blank_lines(inspections), "Set them:", f"  {command}", ""]


def _start_steps(path: Path, project: Project) -> list[str]:
    return [
        "Then try every member's gates, which spends nothing, and start the fleet:",
        f"  {fleet_command(['validate'], path, project.path)}",
        f"  {compose_command(path)} up -d --remove-orphans",
    ]


def _plan_services(project: Project) -> tuple[list[Service], list[Problem]]:
    """The services, sorted by name, and a problem for each member that Compose cannot run."""
    services, faults = [], []
    for member in project.members:
        try:
            services.append(Service(service_name(member.slug), member, _mounts(member)))
        except TouchstoneError as error:
            faults.append((error.code, member.slug, str(error)))
    services.sort(key=lambda service: service.name)
    faults += [
        ("path-unmountable", service.member.slug, f'Docker cannot mount {mount.source}, whose path holds ":"; move it')
        for service in services
        for mount in service.mounts
        if ":" in str(mount.source)
    ]
    problems = [Problem(code, f'member."{slug}": {why}', path=str(project.path)) for code, slug, why in faults]
    return services, problems


def _mounts(member: Member) -> list[Mount]:
    settings = member.settings
    mounts = [Mount(member.checkout, container.CHECKOUT)] if member.checkout else []
    if not settings.forge.spec.hosted:
        origin = member.url or (git.origin_url(member.checkout) if member.checkout else None)
        bare = Path(forges.connect(settings.forge, origin).remote().url)
        mounts.append(Mount(bare.resolve(), container.LOCAL_ORIGIN, writable=True))
        if settings.harness.source:
            harness = harness_source.beside_origin(bare, settings.harness.source)
            mounts.append(Mount(harness.resolve(), container.LOCAL_HARNESS))
    return mounts
