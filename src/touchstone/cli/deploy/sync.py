"""`touchstone sync`: check members against the project file, propose and merge their files, or render a fleet."""

import argparse
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from touchstone.cli import options, output
from touchstone.cli.progress import working
from touchstone.core.errors import Problem, UsageError
from touchstone.core.lazy import LazyModule
from touchstone.fleet.names import COMPOSE_FILE
from touchstone.fleet.project.ceiling import describe_limits
from touchstone.fleet.project.loader import Project, load_project

if TYPE_CHECKING:
    from touchstone.cli.deploy import sync_members
    from touchstone.deploy.compose import render as compose
    from touchstone.deploy.kubernetes import render as kubernetes
    from touchstone.fleet.sync import readiness
else:
    compose = LazyModule("touchstone.deploy.compose.render")
    kubernetes = LazyModule("touchstone.deploy.kubernetes.render")
    sync_members = LazyModule("touchstone.cli.deploy.sync_members")
    readiness = LazyModule("touchstone.fleet.sync.readiness")

_DRIFTED = 3


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_project_option(parser)
    options.add_checkouts_option(parser)
    parser.add_argument("--check", action="store_true", help="write nothing, and exit 3 on drift (the default)")
    parser.add_argument("--pr", action="store_true", help="propose each member's files as a pull request")
    parser.add_argument("--merge", action="store_true", help="merge those pull requests, within the forge's rules")
    parser.add_argument("--dry-run", action="store_true", help="with --pr or --merge, only show it; else, --check")
    options.add_member_option(parser)
    options.add_json_option(parser)
    rendering = parser.add_mutually_exclusive_group()
    rendering.add_argument(
        "--kubernetes", type=Path, metavar="PATH", help="render Kubernetes manifests; wins over --pr"
    )
    rendering.add_argument(
        "--compose",
        type=Path,
        nargs="?",
        const=COMPOSE_FILE,
        metavar="PATH",
        help="render the Compose file (default: %(const)s); wins over --pr",
    )


def execute(args: argparse.Namespace) -> int:
    project = load_project(args.project, args.checkouts)
    output.report(project.warnings)
    return _render(project, args) if args.compose or args.kubernetes else sync_members.execute(project, args)


def _render(project: Project, args: argparse.Namespace) -> int:
    if args.member:
        raise UsageError("bad-arguments", "a rendered file holds the whole fleet; leave out --member")
    if ignored := " ".join(flag for flag, given in (("--pr", args.pr), ("--merge", args.merge)) if given):
        message = f"{ignored} is ignored when a file is rendered; run `touchstone sync {ignored}` on its own"
        output.report([Problem("conflicting-options", message, "warning")])
    render = compose.sync_compose if args.compose else kubernetes.sync_kubernetes
    with working("reading what each repository needs", logged=True):
        result = render(project, args.compose or args.kubernetes, check=args.check or args.dry_run)
    if args.json:
        files = [{"path": str(path), "status": state} for path, state in result.files.items()]
        facts = {
            "files": files,
            "most_monthly_usd": project.outline.limits.monthly_usd,
            "problems": list(map(asdict, result.warnings)),
        }
        output.say_json({"ok": not result.drifted, **facts})
    else:
        output.say("\n".join(f"{path}: {state}" for path, state in result.files.items()))
        output.report(result.warnings)
        if result.drifted:
            output.say("\nRun the same command without --check to bring it up to date.")
        elif result.start_steps:
            with working("asking the forge whose settings are merged", logged=True):
                settings_steps = readiness.settings_steps(project)
            output.say(
                "\n".join(
                    ["", describe_limits(project), "", *result.preparation_steps, *settings_steps, *result.start_steps]
                )
            )
    return _DRIFTED if result.drifted else 0
