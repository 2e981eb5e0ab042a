"""`touchstone sync`: check members against the project file, propose their files, or render Compose or Kubernetes."""

import argparse
from pathlib import Path

from touchstone.backends.compose import Rendering, sync_compose
from touchstone.backends.kubernetes import sync_kubernetes
from touchstone.cli import output, sync_members
from touchstone.cli.fleet.options import add_project_option
from touchstone.fleet.project import load_project

_DRIFTED = 3


def configure(parser: argparse.ArgumentParser) -> None:
    add_project_option(parser)
    parser.add_argument("--checkouts", type=Path, metavar="FILE", help="maps checkout names to folders")
    parser.add_argument("--check", action="store_true", help="write nothing, and exit 3 on drift (the default)")
    parser.add_argument("--pr", action="store_true", help="propose each member's files as a pull request")
    sync_members.configure(parser)
    rendering = parser.add_mutually_exclusive_group()
    rendering.add_argument(
        "--kubernetes", type=Path, metavar="PATH", help="render Kubernetes manifests; wins over --pr"
    )
    rendering.add_argument(
        "--compose",
        type=Path,
        nargs="?",
        const=Path("compose.yaml"),
        metavar="PATH",
        help="render the Compose file (default: %(const)s); wins over --pr",
    )


def execute(args: argparse.Namespace) -> int:
    project = load_project(args.project, args.checkouts)
    output.report(project.warnings)
    sync_members.settle_options(args, renders=bool(args.compose or args.kubernetes))
    if args.compose:
        return _rendered(sync_compose(project, args.compose, check=args.check))
    if args.kubernetes:
        return _rendered(sync_kubernetes(project, args.kubernetes, check=args.check))
    return sync_members.execute(project, args)


def _rendered(report: Rendering) -> int:
    for line in report.lines:
        output.say(line)
    return _DRIFTED if report.drifted else 0
