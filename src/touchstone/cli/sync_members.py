"""The part of `touchstone sync` that goes through the members one by one: `--check` and `--pr`."""

import argparse
import pkgutil
import sys
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from fnmatch import fnmatchcase

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from touchstone.cli import output
from touchstone.config.faults import quoted, suggest
from touchstone.config.files import Files, FolderFiles
from touchstone.config.schema import Settings
from touchstone.core.errors import ConfigError, Problem, TouchstoneError
from touchstone.fleet.difference import Difference, diff_lines, differences
from touchstone.fleet.drift import file_differences, standing
from touchstone.fleet.project import Member, Project
from touchstone.fleet.upstream import open_upstream
from touchstone.forges.pacing import paced

_EXIT_CODES = {"failed": 1, "unchecked": 1, "drifted": 3, "absent": 3}
_WOULD = {"opened": "would open", "updated": "would update", "closed": "would close"}
_PULL_HINT = "in this checkout; if its pull request is merged, run `git pull` there"


@dataclass(frozen=True)
class _Result:
    member: str
    status: str
    url: str | None = None
    hint: str | None = None
    changes: Sequence[Difference] = ()
    problems: Sequence[Problem] = ()


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--dry-run", action="store_true", help="with --pr, show what it would do; else, --check")
    parser.add_argument(
        "--member",
        action="append",
        default=[],
        metavar="SLUG",
        help="only this member, or those that match a pattern such as 'acme/web-*'; may be repeated",
    )
    parser.add_argument("--json", action="store_true", help="report the members as JSON")


def settle_options(args: argparse.Namespace, *, renders: bool) -> None:
    """`renders` means that a file is rendered for the whole fleet, in place of going through the members."""
    if not renders:
        return
    args.check |= args.dry_run
    if args.member or args.json:
        message = "a rendered file holds the whole fleet; leave out --member and --json"
        raise ConfigError([Problem("conflicting-options", message)])
    if args.pr:
        message = "--pr is ignored when a file is rendered; run `touchstone sync --pr` on its own"
        output.report([Problem("conflicting-options", message, "warning")])


def execute(project: Project, args: argparse.Namespace) -> int:
    members = _chosen(project.members, args.member)
    proposing = args.pr and not args.check
    step = (lambda member: _propose(member, project.name, args.dry_run)) if proposing else _check
    results = []
    with _progress_bar() as bar, paced(lambda text: output.report([Problem("forge-rate-limited", text, "warning")])):
        task = bar.add_task("", total=len(members))
        for member in members:
            bar.update(task, description=member.slug)
            results.append(_attempt(step, member, "failed" if proposing else "unchecked"))
            if not args.json:
                _show(results[-1], with_diff=args.dry_run or not proposing)
            bar.advance(task)
    code = max((_EXIT_CODES.get(result.status, 0) for result in results), default=0)
    if args.json:
        output.say_json({"ok": code == 0, "members": [asdict(result) for result in results]})
    return code


def _chosen(members: list[Member], patterns: Sequence[str]) -> list[Member]:
    slugs = [member.slug for member in members]
    matches = {pattern: {slug for slug in slugs if fnmatchcase(slug.lower(), pattern.lower())} for pattern in patterns}
    fix = "write it as owner/name, as the project file does"
    if unknown := [pattern for pattern, found in matches.items() if not found]:
        raise ConfigError(
            [Problem("unknown-member", f"no member matches {quoted(p)}{suggest(p, slugs, fix)}") for p in unknown]
        )
    return [member for member in members if not patterns or any(member.slug in found for found in matches.values())]


def _progress_bar() -> Progress:
    """Rich would send what it redirects to the bar's stream, so a piped standard output is left alone."""
    return Progress(
        *(BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)),
        console=Console(stderr=True, soft_wrap=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
        disable=not sys.stderr.isatty(),
    )


def _attempt(step: Callable[[Member], _Result], member: Member, failure: str) -> _Result:
    """One member's failure does not stop the others."""
    try:
        return step(member)
    except Exception as error:
        known = error if isinstance(error, TouchstoneError) else output.explain_unexpected(error)
        return _Result(member.slug, failure, problems=known.problems)


def _check(member: Member) -> _Result:
    if member.checkout:
        hint = _PULL_HINT if (member.checkout / ".git").exists() else None
        return _compare(member, FolderFiles(member.checkout), member.settings, hint)
    with open_upstream(member) as upstream:
        return _compare(member, upstream.files, upstream.settings, None)


def _compare(member: Member, files: Files, synced: Settings, hint: str | None) -> _Result:
    found = standing(member, files)
    if found == "current":
        return _Result(member.slug, found)
    return _Result(member.slug, found, hint=hint, changes=differences(files, synced) + file_differences(member, files))


def _propose(member: Member, fleet: str, dry_run: bool) -> _Result:
    # Loaded by name, as it brings all of stack detection, which only --pr needs.
    proposal = pkgutil.resolve_name("touchstone.fleet.propose:propose")(member, fleet, dry_run=dry_run)
    status = _WOULD.get(proposal.outcome, proposal.outcome) if dry_run else proposal.outcome
    hint = "the drift is gone, but a person has committed to it" if status == "left open" else None
    return _Result(member.slug, status, proposal.url, hint, proposal.differences)


def _show(result: _Result, *, with_diff: bool) -> None:
    words = (f"{result.member}:", result.status, result.url, result.hint and f"({result.hint})")
    lines = diff_lines(result.changes) if with_diff else ()
    output.say("\n  ".join([" ".join(filter(None, words)), *lines]))
    output.report(Problem(each.code, f"{result.member}: {each}") for each in result.problems)
