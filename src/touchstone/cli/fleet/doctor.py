"""`touchstone fleet doctor`"""

import textwrap
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict

from pydantic import BaseModel, Field, ValidationError

from touchstone.backends.roster import roster
from touchstone.backends.steer import Reply, ask
from touchstone.cli import output
from touchstone.cli.fleet.options import add_jobs_option, add_json_option, add_member_options
from touchstone.core.inert import shorten
from touchstone.doctor.results import Result, failed, from_message


class _Examination(BaseModel):
    checks: list[Result] = Field(min_length=1)


def configure(parser: ArgumentParser) -> None:
    add_member_options(parser)
    parser.add_argument("--offline", action="store_true", help="contact neither the forge nor an engine's endpoint")
    add_jobs_option(parser)
    add_json_option(parser)


def execute(args: Namespace) -> int:
    command = ["doctor", "--json", *(["--offline"] if args.offline else [])]
    members = {}
    for reply in ask(roster(args.project, args.member), command, args.jobs):
        members[reply.member] = _checks(reply)
        if not args.json:
            _say(reply.member, members[reply.member])
    fine = not any(check.level == "FAIL" for checks in members.values() for check in checks)
    if args.json:
        found = [{"member": name, "checks": [asdict(check) for check in checks]} for name, checks in members.items()]
        output.say_json({"ok": fine, "members": found})
    return 0 if fine else 1


def _checks(reply: Reply) -> list[Result]:
    if reply.exit_code is None:
        return [from_message("container", "FAIL", reply.stderr, "check `docker info`, then try again")]
    try:
        return _Examination.model_validate_json(reply.stdout).checks
    except ValidationError:
        said = shorten(reply.stderr + reply.stdout, 300).strip() or "nothing"
        summary = f"its doctor gave no readable answer (exit {reply.exit_code}), and said: {said}"
        return [failed("container", summary, "run `touchstone sync --compose`, then `docker compose up -d`")]


def _say(member: str, checks: Sequence[Result]) -> None:
    levels = Counter(check.level for check in checks)
    output.say(f"{member}: {levels['PASS']} passed, {levels['WARN']} warned, {levels['FAIL']} failed")
    for check in checks:
        if check.level != "PASS":
            output.say(f"  {check.level}  " + " ".join(f"{check.id}: {check.summary}".split()))
            if check.repair:
                output.say(textwrap.indent(f"Fix: {check.repair}", " " * 8))
