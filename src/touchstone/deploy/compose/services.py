"""What Compose needs to know about each member, and the members that it cannot run."""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import urlsplit

from touchstone.core import container
from touchstone.core.errors import Problem, TouchstoneError
from touchstone.core.lazy import LazyModule
from touchstone.deploy.compose.secret_files import needed_variables
from touchstone.fleet.names import service_name, volume_name
from touchstone.fleet.project.loader import Project
from touchstone.fleet.project.member import Member
from touchstone.forges.connect import connect
from touchstone.system.git import origin_url

if TYPE_CHECKING:
    from touchstone.context.harness import external as harness_source
else:
    harness_source = LazyModule("touchstone.context.harness.external")


class Mount(NamedTuple):
    source: Path
    target: str
    writable: bool = False


class Service(NamedTuple):
    name: str
    slug: str
    environment: dict[str, str]
    mounts: list[Mount]
    secret_variables: list[str]
    volume: str


def plan_services(project: Project) -> tuple[list[Service], list[Problem]]:
    """The services in order of name, and every reason to refuse them."""
    services, faults = [], []
    for member in project.members:
        try:
            services.append(_service(member))
        except TouchstoneError as error:
            faults.append((error.code, member.slug, str(error)))
    services.sort(key=lambda service: service.name)
    faults += [
        (
            "path-unmountable",
            service.slug,
            f'Docker cannot mount {mount.source}, whose path holds ":"; move it',
        )
        for service in services
        for mount in service.mounts
        if ":" in str(mount.source)
    ]
    problems = [Problem(code, f'member."{slug}": {why}', path=str(project.path)) for code, slug, why in faults]
    return services, problems


def loopback_warnings(project: Project, place: str) -> list[Problem]:
    """One for each configured server that, inside a container or a pod, would be that `place` itself."""
    urls = set()
    for settings in (member.settings for member in project.members):
        urls |= {settings.forge.url, *(engine.base_url for engine in settings.engines_in_use())}
    hosts = {url: urlsplit(url).hostname or "" for url in urls if url}
    own = sorted(url for url, host in hosts.items() if host in ("localhost", "::1") or host.startswith("127."))
    fix = "use an address that it can reach"
    return [
        Problem("loopback-address", f"inside a {place}, {url} is the {place} itself; {fix}", "warning") for url in own
    ]


def forge_variables(member: Member) -> dict[str, str]:
    """With these a container finds the default branch, where its configuration is."""
    forge = {key: getattr(member.settings.forge, key) for key in container.FORGE_VARIABLES} | {"slug": member.slug}
    return {container.FORGE_VARIABLES[key]: value for key, value in forge.items() if value}


def _service(member: Member) -> Service:
    settings = member.settings
    mounts = [Mount(member.checkout, container.CHECKOUT)] if member.checkout else []
    if not settings.forge.spec.hosted:
        origin = member.url or (origin_url(member.checkout) if member.checkout else None)
        bare = Path(connect(settings.forge, origin).remote().url)
        mounts.append(Mount(bare.resolve(), container.LOCAL_ORIGIN, writable=True))
        if settings.harness.source:
            harness = harness_source.beside_origin(bare, settings.harness.source)
            mounts.append(Mount(harness.resolve(), container.LOCAL_HARNESS))
    return Service(
        name=service_name(member.slug),
        slug=member.slug,
        environment=forge_variables(member),
        mounts=mounts,
        secret_variables=needed_variables(settings),
        volume=member.volume or volume_name(member.slug),
    )
