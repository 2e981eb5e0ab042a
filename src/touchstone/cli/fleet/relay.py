"""The fleet commands that relay output from members' containers, such as `fleet run`, `doctor` and `logs`."""

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial

from pydantic import BaseModel, Field, ValidationError

from touchstone.cli import options, output
from touchstone.cli.progress import working
from touchstone.core.errors import Blocked, Problem, UsageError
from touchstone.core.sanitize import shorten
from touchstone.doctor.results import Result, failed, from_message
from touchstone.fleet.operations.commands import Reply, ask, read_logs
from touchstone.fleet.operations.containers import STRAY
from touchstone.fleet.operations.pausing import through_hub
from touchstone.fleet.operations.roster import chosen, member_slugs
from touchstone.fleet.operations.survey import containers_of
from touchstone.fleet.operations.views import Connection, connect
from touchstone.fleet.project.outline import read_outline


def configure_run(parser: ArgumentParser) -> None:
    options.add_run_arguments(parser)
    options.add_fleet_options(parser)
    parser.add_argument("--all", action="store_true", help="run it in every member")
    options.add_jobs_option(parser)


def execute_run(args: Namespace) -> int:
    if bool(args.member) == args.all:
        raise UsageError(
            "members-unchosen", "a run spends money, so say where: give either --member OWNER/NAME or --all"
        )
    return _relay(args, ["run", *(["--dry-run"] if args.dry_run else [])])


def configure_pause(parser: ArgumentParser) -> None:
    options.add_pause_arguments(parser, with_reason=True)
    options.add_fleet_options(parser)
    options.add_jobs_option(parser)


def execute_pause(args: Namespace) -> int:
    return _pause(args, ["pause", *([f"--reason={args.reason}"] if args.reason else [])], args.reason)


def configure_unpause(parser: ArgumentParser) -> None:
    options.add_pause_arguments(parser, with_reason=False)
    options.add_fleet_options(parser)
    options.add_jobs_option(parser)


def execute_unpause(args: Namespace) -> int:
    return _pause(args, ["unpause"], None)


def configure_storage(parser: ArgumentParser) -> None:
    options.add_prune_option(parser)
    options.add_fleet_options(parser)
    options.add_jobs_option(parser)
    parser.set_defaults(loop=None)


def execute_storage(args: Namespace) -> int:
    return _relay(args, ["storage", *(["--prune"] if args.prune else [])])


def configure_branches(parser: ArgumentParser) -> None:
    parser.add_argument("action", choices=("plan", "apply"), help="list leftover branches, or delete those listed")
    options.add_fleet_options(parser)
    options.add_jobs_option(parser)
    parser.set_defaults(loop=None)


def execute_branches(args: Namespace) -> int:
    return _relay(args, ["branches", args.action])


class _DoctorOutput(BaseModel):
    checks: list[Result] = Field(min_length=1)


def configure_doctor(parser: ArgumentParser) -> None:
    options.add_fleet_options(parser)
    options.add_offline_option(parser)
    options.add_jobs_option(parser)


def execute_doctor(args: Namespace) -> int:
    command = ["doctor", "--json", *(["--offline"] if args.offline else [])]
    replies = _ask_members(args, member_slugs(args.project, args.member), command, _say_checks)
    members = {reply.member: _checks(reply) for reply in replies}
    found = [{"member": name, "checks": list(map(asdict, checks))} for name, checks in members.items()]
    return output.answer(args, {"members": found}, code=int(any(map(output.any_failed, members.values()))))


def _checks(reply: Reply) -> list[Result]:
    if reply.exit_code is None:
        return [from_message("container", "FAIL", reply.stderr, "check `docker info`, then try again")]
    try:
        return _DoctorOutput.model_validate_json(reply.stdout).checks
    except ValidationError:
        said = shorten(reply.stderr + reply.stdout, 300).strip() or "nothing"
        summary = f"its doctor gave no readable answer (exit {reply.exit_code}), and said: {said}"
        return [failed("container", summary, "run `touchstone sync --compose`, then `docker compose up -d`")]


def _say_checks(reply: Reply) -> None:
    checks = _checks(reply)
    output.say(f"{reply.member}: {output.tally(checks)}")
    for check in checks:
        if check.level != "PASS":
            output.say_check(check, "  ")


def configure_logs(parser: ArgumentParser) -> None:
    options.add_fleet_options(parser)
    parser.add_argument("-f", "--follow", action="store_true", help="go on printing lines as they come")
    lines = options.whole_number(0)
    parser.add_argument("--tail", type=lines, default=50, metavar="N", help="each member's last N lines (default: 50)")


def execute_logs(args: Namespace) -> int:
    slugs, code = member_slugs(args.project, args.member), 0
    width = max(map(len, slugs))
    for line in read_logs(slugs, args.tail, follow=args.follow):
        if line.is_error:
            output.report([Problem("member-unread", f"{line.member}: {line.text}")])
            code = 1
        elif args.json:
            output.say(json.dumps({"member": line.member, "line": line.text}))
        else:
            _say_line(line.member, width, line.text)
    return code


def _relay(args: Namespace, command: Sequence[str]) -> int:
    """Runs `command` in each chosen member, with `args.loop` appended if it is set, and prints the replies."""
    with containers_of(outline := read_outline(args.project)) as containers:
        slugs = _chosen_members(args, Connection(outline, None, containers))
    show = partial(_say_reply, width=max(map(len, slugs)))
    return _answer_replies(args, _ask_members(args, slugs, _with_loop(args, command), show))


def _pause(args: Namespace, command: Sequence[str], reason: str | None) -> int:
    with connect(args.project) as fleet:
        slugs = _chosen_members(args, fleet)
        width, shown = max(map(len, slugs)), set[str]()

        def show(reply: Reply) -> None:
            # A member that could not be asked has its answer only once the hub has taken the pause.
            if reply.exit_code is not None:
                _say_reply(reply, width)
                shown.add(reply.member)

        if fleet.containers:
            replies = _ask_members(args, slugs, _with_loop(args, command), show)
        else:
            replies = [Reply(slug, None, "", "") for slug in slugs]
        if fleet.hub:
            replies = through_hub(fleet.hub, replies, args.loop, paused=command[0] == "pause", reason=reason)
    for reply in replies:
        if not (args.json or reply.member in shown):
            _say_reply(reply, width)
    return _answer_replies(args, replies)


def _chosen_members(args: Namespace, fleet: Connection) -> list[str]:
    slugs = chosen(fleet.outline.slugs, args.member, args.project)
    left_behind = fleet.containers.strays(slugs) if fleet.containers else []
    output.report(Problem("stray-member", f"{slug}: {STRAY}", "warning") for slug in left_behind)
    return slugs


def _with_loop(args: Namespace, command: Sequence[str]) -> list[str]:
    return [*command, *(["--", args.loop] if args.loop is not None else [])]


def _answer_replies(args: Namespace, replies: Sequence[Reply]) -> int:
    failures = [reply for reply in replies if reply.exit_code != 0]
    names = ", ".join(reply.member for reply in failures)
    lines = [f"\n{len(failures)} of {len(replies)} did not succeed: {names}"] if failures else []
    codes = {reply.exit_code for reply in failures}
    code = Blocked.exit_code if codes == {Blocked.exit_code} else 1 if codes else 0
    return output.answer(args, {"members": list(map(asdict, replies))}, *lines, code=code)


def _say_line(member: str, width: int, line: str) -> None:
    output.say(f"{member:<{width}} | {line}")


def _say_reply(reply: Reply, width: int) -> None:
    for line in (*reply.stderr.splitlines(), *reply.stdout.splitlines()) or [f"exit {reply.exit_code}"]:
        _say_line(reply.member, width, line)


def _ask_members(
    args: Namespace, slugs: Sequence[str], command: Sequence[str], show: Callable[[Reply], None]
) -> list[Reply]:
    """Runs `command` in each member. Without --json, calls `show` with each reply as it arrives."""
    replies: list[Reply] = []
    waiting = [f"{command[0]}: waiting for {slug}" for slug in slugs]
    with working(waiting[0], len(slugs), logged=True) as work:
        for reply in ask(slugs, command, args.jobs):
            replies.append(reply)
            if not args.json:
                show(reply)
            work.advance(
                f"{reply.member}: {'done' if reply.exit_code == 0 else 'did not succeed'}" if args.json else None
            )
            if len(replies) < len(slugs):
                work.doing(waiting[len(replies)])
    return replies
