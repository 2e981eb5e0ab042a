"""`touchstone branches plan` and `apply`"""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable

from touchstone.app.repository import connect_forge, open_for_upkeep
from touchstone.cli import options, output
from touchstone.cli.progress import working
from touchstone.cli.tables import say_table
from touchstone.deploy.housekeeping import branches, lease
from touchstone.deploy.housekeeping.branches import Found, Repo
from touchstone.state.store import Store
from touchstone.system.mirror import Mirror
from touchstone.worker.worker import locked_store


def configure(parser: ArgumentParser) -> None:
    commands = options.Subcommands(parser)
    commands.add("plan", _plan, "list the leftover branches that `apply` would delete, and why the others stay")
    commands.add("apply", _apply, "delete the branches of the last plan, if they are still as it showed them")


def _plan(args: Namespace) -> int:
    found = _with_forge(args, branches.plan)
    count = sum(each.is_ours for each in found)
    ending = f"To delete {count} of these, run `touchstone branches apply`." if count else "No branch is left over."
    return _answer(args, found, "delete", ending, 0)


def _apply(args: Namespace) -> int:
    found = _with_forge(args, branches.apply)
    count = sum(each.is_ours for each in found)
    return _answer(args, found, "deleted", f"Deleted {count} of the plan's {len(found)}.", int(count < len(found)))


def _with_forge(args: Namespace, act: Callable[[Repo, Store], list[Found]]) -> list[Found]:
    repository = open_for_upkeep(args.config)
    forge = connect_forge(repository)
    with working("reading the branches"), locked_store(repository) as store:
        repo = Repo(forge, Mirror.create(repository.state.mirror), repository.settings)
        # A run on another host may have pushed a branch, and be about to open its pull request.
        lease.idle_leases(repo, repository.state.runner_id())
        return act(repo, store)


def _answer(args: Namespace, found: list[Found], verb: str, ending: str, code: int) -> int:
    kept = "keep" if verb == "delete" else "kept"
    rows = [(each.name, each.commit, verb if each.is_ours else kept, each.why) for each in found]
    if rows and not args.json:
        say_table(("Branch", "Commit", "Action", "Why"), ((name, commit[:12], *rest) for name, commit, *rest in rows))
    listed = [dict(zip(("name", "commit", "action", "why"), row, strict=True)) for row in rows]
    return output.answer(args, {"branches": listed}, ending, code=code)
