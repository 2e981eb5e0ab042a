"""`touchstone brief`"""

import difflib
import shlex
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from touchstone.app.repository import open_repository
from touchstone.app.worker import open_worker
from touchstone.briefs.history import Version, chosen, versions_of
from touchstone.briefs.text import Brief, LoopBrief
from touchstone.cli import brief_options, options, output
from touchstone.cli.evaluation.arguments import dollars
from touchstone.cli.evaluation.envelope import hide_stages, require_extra
from touchstone.cli.opening import open_and_warn
from touchstone.cli.progress import working
from touchstone.cli.tables import say_table
from touchstone.core.container import in_container
from touchstone.core.errors import TouchstoneError, UsageError
from touchstone.core.lazy import LazyModule
from touchstone.core.sanitize import shorten
from touchstone.evaluation.runs.built_in import Options
from touchstone.state.repository import Repository
from touchstone.state.store import open_store

if TYPE_CHECKING:
    from touchstone.briefs import changes
    from touchstone.evaluation import brief_comparison, chain
else:
    changes = LazyModule("touchstone.briefs.changes")
    brief_comparison = LazyModule("touchstone.evaluation.brief_comparison")
    chain = LazyModule("touchstone.evaluation.chain")

_PLAN = Path("evaluation/plan.yaml")
_NOT_COMPARED = "The two briefs were not compared, as"
_WHY_NOT = {
    "budget_missing": "the evaluation calls a paid model and was given no budget",
    "extra_missing": "Touchstone was installed without its eval extra",
}


def configure(parser: ArgumentParser) -> None:
    commands = options.Subcommands(parser)
    propose = brief_options.add_action(commands, "propose", _propose)
    brief_options.add_action(commands, "history", _history)
    brief_options.add_action(commands, "show", _show)
    rollback = brief_options.add_action(commands, "rollback", _rollback)
    propose.add_argument("--write", action="store_true", help="edit the working tree, in place of a pull request")
    summary = f"compare the old and the new brief on this plan's tasks (default: {_PLAN}, if it exists)"
    propose.add_argument("--eval-plan", type=Path, metavar="FILE", help=summary)
    propose.add_argument("--eval-budget", type=dollars, metavar="USD", help="the most that the comparison may spend")
    rollback.add_argument("--pull-request", action="store_true", help="open one, in place of editing the working tree")


def _history(args: Namespace) -> int:
    versions = _versions(args)
    if not args.json:
        headings = ("Version", "Brief", "Commit", "Opened", "Merged", "Reverted", "Declined", "Merge rate", "Cost")
        say_table(headings, map(_row, versions))
    return output.answer(args, {"loop": args.loop, "versions": [each.as_json() for each in versions]})


def _row(version: Version) -> list[str]:
    totals, commit = version.totals, version.commit
    source = "its text is lost" if version.brief is None else "kept in the state" if version.was_in_force else "a draft"
    return [
        version.digest + (" (current)" if version.is_current else ""),
        version.reference or source,
        f"{commit.id[:8]} {commit.at[:10]} {shorten(commit.subject, 40)}" if commit else "-",
        *map(str, (totals.opened, totals.merged, totals.reverted, totals.declined)),
        "-" if totals.merge_rate is None else f"{totals.merge_rate:.0%}",
        totals.cost_text,
    ]


def _show(args: Namespace) -> int:
    versions = _versions(args)
    version, brief = chosen(versions, args.loop, versions[0].digest if args.digest is None else args.digest)
    return output.answer(args, {"version": version.digest, "text": brief.text}, brief.text.removesuffix("\n"))


def _versions(args: Namespace) -> list[Version]:
    repository = open_repository(args.config)
    with open_store(repository, create=False) as store:
        return versions_of(_brief_of(repository, args), store)


def _rollback(args: Namespace) -> int:
    repository = open_and_warn(args, refresh=True)
    brief, way = _brief_of(repository, args), _way(args, edits=not (args.pull_request or in_container()))
    with working(f"{args.loop}: rolling back"), open_worker(repository) as worker:
        result = changes.roll_back(worker, brief, args.to, way)
    return _answer(args, brief, result, [])


def _propose(args: Namespace) -> int:
    if args.write and in_container():
        raise UsageError("bad-arguments", "a container's configuration is the default branch's; leave out --write")
    repository = open_and_warn(args, refresh=True)
    brief, way = _brief_of(repository, args), _way(args, edits=args.write)
    plan = args.eval_plan or (_PLAN if _PLAN.exists() or args.eval_budget is not None else None)
    if args.eval_plan or args.eval_budget is not None:
        require_extra()
        brief_comparison.read_plan(args.eval_plan or _PLAN)
    with working(f"{args.loop}: drafting"), open_worker(repository) as worker:
        proposal = changes.prepare(worker, brief, way)
    if isinstance(proposal, changes.Result):
        return _answer(args, brief, proposal, [])
    # The state is not locked meanwhile, as a comparison can take hours.
    comparison = [] if args.dry_run else _compare(args, plan, brief, proposal.new)
    with working(f"{args.loop}: proposing"), open_worker(repository) as worker:
        result = changes.deliver(worker, brief, proposal, way, comparison)
    return _answer(args, brief, result, comparison)


def _compare(args: Namespace, plan: Path | None, brief: LoopBrief, new: Brief) -> list[str]:
    """Sentences for the pull request. An error may name this machine's files, so it goes only to the terminal."""
    if plan is None:
        return [f"{_NOT_COMPARED} there is no evaluation plan. `touchstone eval mine` writes one."]
    if brief.loop.settings.source:
        return [f"{_NOT_COMPARED} this loop works from leads, and an evaluation's tasks have none."]
    try:
        require_extra()
        plan = brief_comparison.write_plan(plan, brief.loop, brief.current.text, new.text)
        hide_stages()
        with working("comparing"):
            done = chain.evaluate(plan, None, None, Options(args.eval_budget, output.note))
    except TouchstoneError as error:
        if error.code == "budget_missing":
            output.note(
                f"To compare them later: {shlex.join(['touchstone', 'eval', 'compare', str(plan)])} --budget USD"
            )
        elif args.eval_plan or args.eval_budget is not None:
            raise  # The draft is kept, so it is not paid for again.
        else:
            output.report(error.problems)
        return [f"{_NOT_COMPARED} {_WHY_NOT.get(error.code, f'the evaluation failed ({error.code})')}."]
    assert done.comparison
    output.report(done.problems)
    output.note(f"Report: {done.report}")
    return [line.strip() for line in done.comparison.lines]


def _brief_of(repository: Repository, args: Namespace) -> LoopBrief:
    repository.check_loop_exists(args.loop)
    return LoopBrief(repository.loop(args.loop))


def _way(args: Namespace, *, edits: bool) -> "changes.Way":
    return "dry-run" if args.dry_run else "working-tree" if edits else "pull-request"


def _answer(args: Namespace, brief: LoopBrief, result: "changes.Result", comparison: list[str]) -> int:
    old, new = brief.current, result.new
    sides = (old.text.splitlines(), new.text.splitlines(), old.digest, new.digest) if new else None
    diff = list(difflib.unified_diff(*sides, lineterm="")) if sides else []
    facts = {
        "loop": args.loop,
        "outcome": result.outcome,
        "detail": result.detail,
        "url": result.url,
        "previous": old.digest,
        "version": new and new.digest,
        "changed": list(result.changed),
        "diff": "\n".join(diff),
        "comparison": comparison,
    }
    return output.answer(args, facts, *diff, *([""] if diff else []), *comparison, result.detail)
