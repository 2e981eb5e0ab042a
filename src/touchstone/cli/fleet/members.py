"""Reads and asks the members that the options choose, while a terminal is told how far that has come."""

from argparse import Namespace
from collections.abc import Callable, Sequence

from touchstone.cli.progress import working
from touchstone.core.reporting.report import MemberView
from touchstone.fleet.operations.commands import Reply, ask
from touchstone.fleet.operations.survey import survey


def read_members(args: Namespace) -> list[MemberView]:
    with working("reading the members' reports"):
        return survey(args.project, args.member)


def ask_members(
    args: Namespace, slugs: Sequence[str], command: Sequence[str], show: Callable[[Reply], None]
) -> list[Reply]:
    """Unless the answer is to be JSON, `show` gets each reply as it comes."""
    replies: list[Reply] = []
    waiting = [f"{command[0]}: waiting for {slug}" for slug in slugs]
    with working(waiting[0], len(slugs)) as work:
        for reply in ask(slugs, command, args.jobs):
            replies.append(reply)
            if not args.json:
                show(reply)
            work.advance()
            if len(replies) < len(slugs):
                work.doing(waiting[len(replies)])
    return replies
