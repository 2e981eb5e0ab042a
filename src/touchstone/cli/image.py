"""`touchstone image`"""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from docker import DockerClient
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from touchstone.backends import image_builder
from touchstone.backends.docker_client import connect_docker
from touchstone.backends.image import Image
from touchstone.backends.member_images import image_references, plan_images, reference
from touchstone.backends.missing_toolchains import missing_toolchains
from touchstone.cli import output
from touchstone.cli.fleet.options import add_project_option
from touchstone.cli.tables import say_table
from touchstone.core import inert
from touchstone.core.errors import Problem, TouchstoneError
from touchstone.fleet.project import Project, load_project
from touchstone.system.secrets import safe_to_show

_INSTRUCTION_WIDTH = 60


def configure(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    build = actions.add_parser("build", help="build the images that are absent, and tag them for image.registry")
    listing = actions.add_parser("list", help="print each member's image; needs no Docker")
    for subparser, action in {build: _build, listing: _list}.items():
        subparser.set_defaults(action=action)
        add_project_option(subparser)
        subparser.add_argument("--checkouts", type=Path, metavar="FILE", help="maps checkout names to folders")
    build.add_argument("--no-cache", action="store_true", help="build every image anew, for Debian's updates")
    listing.add_argument("--json", action="store_true", help="print JSON")


def execute(args: Namespace) -> int:
    project = load_project(args.project, args.checkouts)
    output.report(project.warnings)
    output.report(Problem("missing-toolchain", hint, "warning") for hint in missing_toolchains(project))
    return int(args.action(project, args))


def _list(project: Project, args: Namespace) -> int:
    references = image_references(project)
    if args.json:
        output.say_json(references)
    else:
        say_table(("Member", "Image"), references.items())
    return 0


def _build(project: Project, args: Namespace) -> int:
    images = plan_images(project)
    if not images.in_use:
        output.say("Every member has a prebuilt image, so there is nothing to build.")
        return 0
    with closing(connect_docker()) as client:
        ready = []
        for image in images.in_use:
            members = [slug for slug, used in images.by_slug.items() if used is image]
            if _provide(client, image, members, fresh=args.no_cache):
                ready.append(image)
        if project.registry and ready:
            names = [image_builder.tag_for(client, image, project.registry) for image in ready]
            output.say(
                "\n".join(["", "Tagged for the registry. Push them with:", *(f"  docker push {n}" for n in names)])
            )
    return 0 if ready == images.in_use else 1


def _provide(client: DockerClient, image: Image, members: list[str], *, fresh: bool) -> bool:
    """One image's failure does not stop the others."""
    label = f"{reference(image)} ({members[0]}{f' and {len(members) - 1} more' if members[1:] else ''})"
    if not fresh and image_builder.is_built(client, image):
        output.say(f"{label}: current")
        return True
    try:
        with _progress(members[0]) as on_step:
            image_builder.build(client, image, on_step, fresh=fresh)
    except TouchstoneError as error:
        output.say(f"{label}: failed")
        output.report([Problem(error.code, f"the image of {members[0]} was not built: {error}")])
        return False
    output.say(f"{label}: built")
    return True


@contextmanager
def _progress(member: str) -> Iterator[image_builder.OnStep]:
    """A bar on a terminal; a line for each step in a log."""
    console = Console(stderr=True)
    columns = (BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False))
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(member, total=None)

        def on_step(number: int, steps: int, instruction: str) -> None:
            doing = f"{member}: {inert.shorten(safe_to_show(instruction), _INSTRUCTION_WIDTH)}"
            bar.update(task, completed=number - 1, total=steps, description=doing)
            if bar.disable:
                print(f"[{number}/{steps}] {doing}", file=sys.stderr, flush=True)

        yield on_step
