"""`touchstone fleet doctor`"""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict

from pydantic import BaseModel, Field, ValidationError

from touchstone.cli import options, output
from touchstone.cli.checks import any_failed, say_check, tally
from touchstone.cli.fleet.members import ask_members
from touchstone.cli.fleet.options import add_fleet_options, add_jobs_option
from touchstone.core.sanitize import shorten
from touchstone.doctor.results import Result, failed, from_message
from touchstone.fleet.operations.commands import Reply
from touchstone.fleet.operations.roster import roster


class _Examination(BaseModel):
    checks: list[Result] = Field(min_length=1)


def configure(parser: ArgumentParser) -> None:
    add_fleet_options(parser)
    options.add_offline_option(parser)
    add_jobs_option(parser)


def execute(args: Namespace) -> int:
    command = ["doctor", "--json", *(["--offline"] if args.offline else [])]
    replies = ask_members(args, roster(args.project, args.member), command, _say)
    members = {reply.member: _checks(reply) for reply in replies}
    found = [{"member": name, "checks": list(map(asdict, checks))} for name, checks in members.items()]
    return output.answer(args, {"members": found}, code=int(any(map(any_failed, members.values()))))


def _checks(reply: Reply) -> list[Result]:
    if reply.exit_code is None:
        return [from_message("container", "FAIL", reply.stderr, "check `docker info`, then try again")]
    try:
        return _Examination.model_validate_json(reply.stdout).checks
    except ValidationError:
        said = shorten(reply.stderr + reply.stdout, 300).strip() or "nothing"
        summary = f"its doctor gave no readable answer (exit {reply.exit_code}), and said: {said}"
        return [failed("container", summary, "run `touchstone sync --compose`, then `docker compose up -d`")]


def _say(reply: Reply) -> None:
    checks = _checks(reply)
    output.say(f"{reply.member}: {tally(checks)}")
    for check in checks:
        if check.level != "PASS":
            say_check(check, "  ")
