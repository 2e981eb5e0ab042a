"""`touchstone image`"""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from functools import partial

from docker import DockerClient

from touchstone.cli import options, output
from touchstone.cli.progress import Work, working
from touchstone.cli.tables import say_table
from touchstone.core import sanitize
from touchstone.core.errors import Problem, TouchstoneError
from touchstone.core.hub.fleet import HUB
from touchstone.deploy.images import builder
from touchstone.deploy.images.image import Image
from touchstone.deploy.images.member_images import FleetImages, missing_toolchains, plan_images, reference
from touchstone.fleet.operations.containers import connect_docker
from touchstone.fleet.project.loader import Project, load_project
from touchstone.system.secrets import safe_to_show

_INSTRUCTION_WIDTH = 60


@dataclass(frozen=True)
class _Result:
    image: str
    members: Sequence[str]
    status: str
    problems: Sequence[Problem] = ()


def configure(parser: ArgumentParser) -> None:
    add = options.Subcommands(parser).add
    build = add("build", _build, "build the images that are absent, and tag them for image.registry")
    for command in (build, add("list", _list, "print each member's image; needs no Docker")):
        options.add_project_option(command)
        options.add_checkouts_option(command)
    build.add_argument("--no-cache", action="store_true", help="build every image anew, for Debian's updates")


def _load(args: Namespace) -> tuple[Project, FleetImages]:
    project = load_project(args.project, args.checkouts)
    output.report(project.warnings)
    images = plan_images(project)
    output.report([*images.survey.warnings, *missing_toolchains(project)])
    if images.survey.recorded and (changed := images.survey.changed):
        cause = f"the toolchains of {sanitize.first_few(changed, 3)} have changed since the last sync"
        fix = "run `touchstone sync` with --compose or --kubernetes again, so that its file names these images"
        output.report([Problem("toolchains-changed", f"{cause}; {fix}", "warning")])
    return project, images


def _list(args: Namespace) -> int:
    project, images = _load(args)
    references = images.references(project.registry)
    needs = {slug: [*found.toolchains, *found.packages] for slug, found in images.survey.by_slug.items()}
    if args.json:
        members = [{"member": slug, "image": name, "needs": needs.get(slug, [])} for slug, name in references.items()]
        return output.answer(args, {"members": members})
    rows = [(slug, name, ", ".join(needs.get(slug, []))) for slug, name in references.items()]
    say_table(("Member", "Image", "Needs"), rows)
    return 0


def _build(args: Namespace) -> int:
    project, images = _load(args)
    if not images.in_use:
        said = "Every member has a prebuilt image, so there is nothing to build."
        return output.answer(args, {"images": [], "tags": []}, said)
    results, tags = [], []
    with closing(connect_docker()) as client:
        for image in images.in_use:
            members = [slug for slug, used in images.by_slug.items() if used is image] or [HUB]
            results.append(result := _build_one(client, image, members, fresh=args.no_cache))
            if not args.json:
                output.say(f"{result.image} ({sanitize.first_few(members, 1)}): {result.status}")
                output.report(result.problems)
            if project.registry and not result.problems:
                tags.append(builder.tag_for(client, image, project.registry))
    lines = ["\nTagged for the registry. Push them with:", *(f"  docker push {tag}" for tag in tags)] if tags else []
    facts = {"images": list(map(asdict, results)), "tags": tags}
    return output.answer(args, facts, *lines, code=int(any(result.problems for result in results)))


def _build_one(client: DockerClient, image: Image, members: list[str], *, fresh: bool) -> _Result:
    """Builds the image if it is needed. A failure is returned, not raised, so that the other images are built."""
    if not fresh and builder.is_built(client, image):
        return _Result(reference(image), members, "current")
    try:
        with working(f"{members[0]}: sending the files to Docker", logged=True) as work:
            builder.build(client, image, partial(_show_step, work, members[0]), fresh=fresh)
    except TouchstoneError as error:
        problem = Problem(error.code, f"the image of {members[0]} was not built: {error}")
        return _Result(reference(image), members, "failed", [problem])
    return _Result(reference(image), members, "built")


def _show_step(work: Work, member: str, number: int, steps: int, instruction: str) -> None:
    """Shows a build step on the spinner. Without a terminal it is printed, since a build takes minutes."""
    step = f"[{number}/{steps}] {member}: {sanitize.shorten(safe_to_show(instruction), _INSTRUCTION_WIDTH)}"
    (work.doing if sys.stderr.isatty() else output.note)(step)
