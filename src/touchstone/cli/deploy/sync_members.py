"""The part of `touchstone sync` that goes through the members one by one: `--check`, `--pr` and `--merge`."""

import argparse
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING

from touchstone.cli import options, output
from touchstone.cli.progress import working
from touchstone.config.files import Files, FolderFiles
from touchstone.config.schema import Settings
from touchstone.core.errors import Problem
from touchstone.core.lazy import LazyModule
from touchstone.core.sanitize import first_few
from touchstone.fleet.operations.roster import chosen
from touchstone.fleet.project.ceiling import describe_limits
from touchstone.fleet.project.loader import Project
from touchstone.fleet.project.member import Member
from touchstone.fleet.sync.drift import Difference, diff_lines, differences, file_differences, standing
from touchstone.forges.common.pacing import paced

if TYPE_CHECKING:
    from touchstone.fleet.sync import merge, propose, upstream
else:
    merge = LazyModule("touchstone.fleet.sync.merge")
    propose = LazyModule("touchstone.fleet.sync.propose")
    upstream = LazyModule("touchstone.fleet.sync.upstream")

_EXIT_CODES = {"failed": 1, "unchecked": 1, "drifted": 3, "absent": 3, "blocked": 3}
_WOULD = {"opened": "would open", "updated": "would update", "closed": "would close", "merged": "would merge"}
_OPEN = {"opened", "updated", "already open"}
_NAMED = 5
_PULL_HINT = "in this checkout; if its pull request is merged, run `git pull` there"


@dataclass(frozen=True)
class _Result:
    member: str
    status: str
    url: str | None = None
    hint: str | None = None
    changes: Sequence[Difference] = ()
    problems: Sequence[Problem] = ()
    blockers: Sequence[str] = ()


def execute(project: Project, args: argparse.Namespace) -> int:
    by_slug = {member.slug: member for member in project.members}
    members = [by_slug[slug] for slug in chosen(list(by_slug), args.member, args.project)]
    writing = (args.pr or args.merge) and not args.check
    with paced(_warn_of_rate_limit):
        results = _propose_and_merge(project, members, args) if writing else _each("checking", _check, members, args)
    code = max((_EXIT_CODES.get(result.status, 0) for result in results), default=0)
    if args.json:
        return output.answer(
            args,
            {"members": list(map(asdict, results)), "most_monthly_usd": project.outline.limits.monthly_usd},
            code=code,
        )
    output.note(describe_limits(project))
    if writing and not args.dry_run:
        output.note(_summary(results, args))
    return code


def _propose_and_merge(project: Project, members: Sequence[Member], args: argparse.Namespace) -> list[_Result]:
    """All are proposed before any is merged, which gives their checks time to run."""
    results: dict[str, _Result] = {}
    if args.pr:
        proposed = _each("proposing", lambda member: _propose(member, project.name, args.dry_run), members, args)
        results = {result.member: result for result in proposed}
        members = [member for member in members if results[member.slug].status in _OPEN]
    if args.merge:
        for result in _each("merging", lambda member: _merge(member, args.dry_run), members, args):
            results[result.member] = replace(result, changes=results.get(result.member, result).changes)
    return list(results.values())


def _each(
    doing: str, step: Callable[[Member], _Result], members: Sequence[Member], args: argparse.Namespace
) -> list[_Result]:
    results = []
    with working(doing, len(members), logged=True) as work:
        for member in members:
            work.doing(f"{doing} {member.slug}")
            results.append(result := _attempt(step, member, "unchecked" if step is _check else "failed"))
            if not args.json:
                _show(result, with_diff=args.dry_run or step is _check)
            work.advance(f"{member.slug}: {result.status}" if args.json else None)
    return results


def _summary(results: Sequence[_Result], args: argparse.Namespace) -> str:
    """How many members ended each way, and the next command."""
    counts = Counter(result.status for result in results)
    chosen_members = [f"--member={pattern}" for pattern in args.member]
    if counts.keys() & _OPEN:
        step = f"Merge them on the forge, or with `{options.command_for(args, 'sync', '--merge', *chosen_members)}`."
    elif counts.keys() & {"blocked", "failed"}:
        step = "Run this again once each cause above is gone. The other members need not wait: "
        step += f"`{options.command_for(args, 'sync', '--compose')}`."
    else:
        step = f"Next, for a new fleet or member: `{options.command_for(args, 'sync', '--compose')}`."
    return f"\n{', '.join(f'{count} {status}' for status, count in counts.most_common())}. {step}"


def _warn_of_rate_limit(text: str) -> None:
    output.report([Problem("forge-rate-limited", text, "warning")])


def _attempt(step: Callable[[Member], _Result], member: Member, failure: str) -> _Result:
    """Runs `step`. An error becomes a result with the status `failure`, so that the other members are still tried."""
    try:
        return step(member)
    except Exception as error:
        return _Result(member.slug, failure, problems=output.as_touchstone_error(error).problems)


def _check(member: Member) -> _Result:
    if member.checkout:
        return _compare(member, member.files or FolderFiles(member.checkout), member.settings)
    with upstream.open_upstream(member) as branch:
        return _compare(member, branch.files, branch.settings)


def _compare(member: Member, files: Files, synced: Settings) -> _Result:
    found = standing(member, files)
    if found == "current":
        return _Result(member.slug, found)
    hint = _PULL_HINT if member.checkout and (member.checkout / ".git").exists() else None
    return _Result(member.slug, found, hint=hint, changes=differences(files, synced) + file_differences(member, files))


def _propose(member: Member, fleet: str, dry_run: bool) -> _Result:
    proposal = propose.propose(member, fleet, dry_run=dry_run)
    status = _WOULD.get(proposal.outcome, proposal.outcome) if dry_run else proposal.outcome
    hints = [f"{'would close' if dry_run else 'closed'} the duplicate {url}" for url in proposal.duplicates]
    if status == "left open":
        hints.append("the drift is gone, but a person has committed to it")
    if proposal.note:
        hints.append(proposal.note)
    return _Result(member.slug, status, proposal.url, "; ".join(hints) or None, proposal.differences)


def _merge(member: Member, dry_run: bool) -> _Result:
    merging = merge.merge(member, dry_run=dry_run)
    status = _WOULD.get(merging.outcome, merging.outcome) if dry_run else merging.outcome
    hint = f"with maintainers' changes to {first_few(merging.edited, _NAMED)}" if merging.edited else None
    return _Result(member.slug, status, merging.url, hint, blockers=merging.blockers)


def _show(result: _Result, *, with_diff: bool) -> None:
    words = (f"{result.member}:", result.status, result.url, result.hint and f"({result.hint})")
    lines = diff_lines(result.changes) if with_diff else ()
    output.say("\n  ".join([" ".join(filter(None, words)), *lines, *result.blockers]))
    output.report(Problem(each.code, f"{result.member}: {each}") for each in result.problems)
