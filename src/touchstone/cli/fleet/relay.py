"""Has members run a command, and prints their replies."""

from argparse import Namespace
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict
from functools import partial

from touchstone.cli import output
from touchstone.cli.fleet.members import ask_members
from touchstone.core.errors import Blocked, Problem
from touchstone.fleet.operations.commands import Reply
from touchstone.fleet.operations.docker_client import connect_docker
from touchstone.fleet.operations.placement import STRAY, strays
from touchstone.fleet.operations.roster import roster


def relay(args: Namespace, command: Sequence[str]) -> int:
    """`args.loop`, if there is one, is the command's last word."""
    slugs = roster(args.project, args.member)
    with closing(connect_docker()) as client:
        left_behind = strays(client.api, args.project, slugs)
    output.report(Problem("stray-member", f"{slug}: {STRAY}", "warning") for slug in left_behind)
    words = [*command, *(["--", args.loop] if args.loop is not None else [])]
    replies = ask_members(args, slugs, words, partial(_say, width=max(map(len, slugs))))
    failed = [reply for reply in replies if reply.exit_code != 0]
    names = ", ".join(reply.member for reply in failed)
    lines = [f"\n{len(failed)} of {len(replies)} did not succeed: {names}"] if failed else []
    codes = {reply.exit_code for reply in failed}
    code = Blocked.exit_code if codes == {Blocked.exit_code} else 1 if codes else 0
    return output.answer(args, {"members": list(map(asdict, replies))}, *lines, code=code)


def say_from(member: str, width: int, line: str) -> None:
    output.say(f"{member:<{width}} | {line}")


def _say(reply: Reply, width: int) -> None:
    for line in (*reply.stderr.splitlines(), *reply.stdout.splitlines()) or [f"exit {reply.exit_code}"]:
        say_from(reply.member, width, line)
