"""Each member's image: the base, one derived from it, or a prebuilt one."""

from collections.abc import Iterator
from dataclasses import dataclass

from touchstone.core.errors import Problem
from touchstone.deploy.images.image import NAME, Image
from touchstone.deploy.images.record import Additions
from touchstone.deploy.images.survey import Survey, survey
from touchstone.fleet.project.loader import Project
from touchstone.fleet.project.member import Member
from touchstone.fleet.project.toolchain import Toolchain
from touchstone.system import debian
from touchstone.system.templates import render
from touchstone.toolchains.catalog import BUILD_VARIABLES, TOOL_OF_PROGRAM

_OWN_LAYERS = "# Touchstone's own layers."


@dataclass(frozen=True)
class FleetImages:
    """`by_slug` has a member's image, or the name of its prebuilt one."""

    base: Image
    by_slug: dict[str, Image | str]
    survey: Survey

    def references(self, registry: str | None) -> dict[str, str]:
        """By slug, the name under which a cluster finds each member's image."""
        return {slug: reference(image, registry) for slug, image in self.by_slug.items()}

    @property
    def in_use(self) -> list[Image]:
        """Each image that has to be built, once. The base is first: unless all are prebuilt, the hub runs in it."""
        built = {image.tag: image for image in self.by_slug.values() if isinstance(image, Image)}
        return [self.base, *(image for image in built.values() if image is not self.base)] if built else []

    @property
    def of_hub(self) -> Image | str:
        return self.base if self.in_use else next(iter(self.by_slug.values()))

    @property
    def derived(self) -> list[Image]:
        return [image for image in self.in_use if image is not self.base]


def plan_images(project: Project) -> FleetImages:
    built = [member.settings for member in project.members if not member.toolchain.prebuilt]
    engines = {engine.name for settings in built for engine in settings.engines_in_use() if engine.spec.agent}
    base = Image.of_installed_package(engines)
    found = survey(project, base.digest)
    wanted = {
        member.slug: (member.toolchain, found.by_slug.get(member.slug, Additions())) for member in project.members
    }
    # Different settings can give the same image.
    by_tag = {base.tag: base}
    images: dict[tuple[Toolchain, Additions], Image | str] = {}
    for own, additions in set(wanted.values()):
        image = _derive(base, own, additions.beside(own.packages))
        images[own, additions] = own.prebuilt or by_tag.setdefault(image.tag, image)
    return FleetImages(base, {slug: images[each] for slug, each in wanted.items()}, found)


def reference(image: Image | str, registry: str | None = None) -> str:
    if isinstance(image, str):
        return image
    return f"{registry}/{NAME}:{image.tag}" if registry else f"{NAME}:{image.tag}"


def _derive(base: Image, toolchain: Toolchain, additions: Additions) -> Image:
    """Adds a toolchain to the base. Its Dockerfile repeats the base's steps, so the build needs no other image."""
    own = toolchain.dockerfile
    if not (toolchain.packages or own or any(additions)):
        return base
    lower_layers, mark, rest = base.files["Dockerfile"].decode().partition(_OWN_LAYERS)
    text = render(
        "derived.Dockerfile.j2",
        base=lower_layers,
        last_layers=mark + rest,
        packages=toolchain.packages,
        additions=additions,
        mirrors=BUILD_VARIABLES,
        own=own,
    )
    files = {f"files/{name}": content for name, content in (own.files if own else ())}
    files |= base.installer if additions.toolchains else {}
    return Image(base.agent_clis, {**base.files, **files, "Dockerfile": text.encode()}, bool(additions.toolchains))


def missing_toolchains(project: Project) -> Iterator[Problem]:
    """Warns of each enabled gate whose program is known to be missing from its member's image."""
    for member in project.members:
        for program in _lacking(member):
            message = f'a gate of {member.slug} needs "{program}", which its image lacks; {debian.how_to_add(program)}'
            yield Problem("missing-toolchain", message, "warning")


def _lacking(member: Member) -> list[str]:
    """Programs that gates need and the image lacks. Only `doctor` can check a Dockerfile or a prebuilt image."""
    if member.toolchain.dockerfile or member.toolchain.prebuilt:
        return []
    installed = {package.partition("=")[0] for package in member.toolchain.packages}
    gates = (gate for target in member.settings.target.values() for gate in target.validation if gate.enabled)
    known = {gate.argv[0] for gate in gates} & {*debian.PACKAGES, *debian.UNPACKAGED}
    # Even an image that is given no toolchains has these installed at run time.
    known -= TOOL_OF_PROGRAM.keys()
    return sorted(program for program in known if installed.isdisjoint(debian.PACKAGES.get(program, ())))
