"""Has members run a command, and prints their replies."""

from argparse import Namespace
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict

from touchstone.backends.docker_client import connect_docker
from touchstone.backends.placement import STRAY, strays
from touchstone.backends.roster import roster
from touchstone.backends.steer import Reply, ask
from touchstone.cli import output
from touchstone.core.errors import Blocked, Problem


def relay(args: Namespace, command: Sequence[str]) -> int:
    """`args.loop`, if there is one, is the command's last word."""
    slugs = roster(args.project, args.member)
    with closing(connect_docker()) as client:
        left_behind = strays(client.api, args.project, slugs)
    output.report(Problem("stray-member", f"{slug}: {STRAY}", "warning") for slug in left_behind)
    replies = []
    for reply in ask(slugs, [*command, *(["--", args.loop] if args.loop is not None else [])], args.jobs):
        replies.append(reply)
        if not args.json:
            _say(reply, max(map(len, slugs)))
    failed = [reply for reply in replies if reply.exit_code != 0]
    if args.json:
        output.say_json({"ok": not failed, "members": [asdict(reply) for reply in replies]})
    elif failed:
        names = ", ".join(reply.member for reply in failed)
        output.say(f"\n{len(failed)} of {len(replies)} did not succeed: {names}")
    codes = {reply.exit_code for reply in failed}
    return Blocked.exit_code if codes == {Blocked.exit_code} else 1 if codes else 0


def say_from(member: str, width: int, line: str) -> None:
    output.say(f"{member:<{width}} | {line}")


def _say(reply: Reply, width: int) -> None:
    for line in (*reply.stderr.splitlines(), *reply.stdout.splitlines()) or [f"exit {reply.exit_code}"]:
        say_from(reply.member, width, line)
