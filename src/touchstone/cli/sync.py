"""`touchstone sync`: check members against the project file, propose their files, or render Compose."""

import argparse
from collections.abc import Callable
from pathlib import Path

from touchstone.backends.compose import sync_compose
from touchstone.cli import output
from touchstone.config.files import FolderFiles
from touchstone.core.errors import Problem, TouchstoneError
from touchstone.fleet.drift import standing
from touchstone.fleet.project import Member, Project, load_project
from touchstone.fleet.propose import propose
from touchstone.fleet.upstream import open_upstream

_FAILED, _DRIFTED = 1, 3


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--project",
        type=Path,
        default=Path("touchstone-project.toml"),
        metavar="FILE",
        help="the project file (default: %(default)s)",
    )
    parser.add_argument("--checkouts", type=Path, metavar="FILE", help="maps checkout names to folders")
    parser.add_argument("--check", action="store_true", help="write nothing, and exit 3 on drift (the default)")
    parser.add_argument("--pr", action="store_true", help="propose each member's files as a pull request")
    parser.add_argument(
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
    if args.compose:
        return _compose(project, args.compose, check=args.check)
    if args.pr and not args.check:
        return _each(project, lambda member: _propose(member, project.name), "failed")
    return _each(project, _check, "unchecked")


def _compose(project: Project, path: Path, *, check: bool) -> int:
    report = sync_compose(project, path, check=check)
    for line in report.lines:
        output.say(line)
    return _DRIFTED if check and report.drifted else 0


def _each(project: Project, step: Callable[[Member], int], failure: str) -> int:
    """One member's failure does not stop the others."""
    codes = []
    for member in project.members:
        try:
            codes.append(step(member))
        except Exception as error:
            known = error if isinstance(error, TouchstoneError) else output.explain_unexpected(error)
            output.say(f"{member.slug}: {failure}")
            output.report(Problem(each.code, f"{member.slug}: {each}") for each in known.problems)
            codes.append(_FAILED)
    return max(codes)


def _check(member: Member) -> int:
    if member.checkout:
        found = standing(member, FolderFiles(member.checkout))
    else:
        with open_upstream(member) as upstream:
            found = standing(member, upstream.files)
    output.say(f"{member.slug}: {found}")
    return 0 if found == "current" else _DRIFTED


def _propose(member: Member, fleet: str) -> int:
    proposal = propose(member, fleet)
    output.say(f"{member.slug}: {proposal.outcome} {proposal.url or ''}".rstrip())
    return 0
