"""Runs a command about one finding in the member that has that finding."""

from argparse import Namespace
from collections.abc import Sequence

from pydantic import BaseModel, ValidationError

from touchstone.cli import output
from touchstone.core.errors import Problem, TouchstoneError, UsageError
from touchstone.fleet.operations.commands import Reply, ask


class _Refusal(BaseModel):
    problems: list[Problem]


def run_in_owner(args: Namespace, owners: Sequence[str], *command: str) -> int:
    """`owners` are the members that may have the finding `args.id`. There must be exactly one."""
    if len(owners) != 1:
        raise UsageError("unknown-finding", f'cannot tell which member has "{args.id}"; name it with --member')
    (reply,) = ask(owners, [*command, *(["--json"] if args.json else []), "--", args.id], 1)
    if reply.exit_code != 0:
        raise TouchstoneError("member-refused", f"{reply.member}: {_refusal_reason(reply)}")
    output.say(reply.stdout.rstrip())
    return 0


def _refusal_reason(reply: Reply) -> str:
    try:
        return "; ".join(map(str, _Refusal.model_validate_json(reply.stdout).problems))
    except ValidationError:
        return (reply.stderr or reply.stdout).strip()
