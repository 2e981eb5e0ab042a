"""`touchstone fleet brief`, which runs `touchstone brief` in one member's container."""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from functools import partial

from touchstone.cli import brief_options, options, output
from touchstone.cli.progress import working
from touchstone.core.errors import TouchstoneError, UsageError
from touchstone.fleet.operations.commands import ask
from touchstone.fleet.operations.roster import member_slugs


def configure(parser: ArgumentParser) -> None:
    commands = options.Subcommands(parser)
    for name in brief_options.ACTIONS:
        action = brief_options.add_action(commands, name, partial(_relay, name))
        action.set_defaults(dry_run=False, to=None, digest=None)
        options.add_project_option(action)
        options.add_member_option(action)


def _relay(action: str, args: Namespace) -> int:
    slugs = member_slugs(args.project, args.member)
    if len(slugs) != 1:
        raise UsageError("members-unchosen", "each member has its own record, so name one with --member OWNER/NAME")
    given = [f"--{name}={value}" for name in ("to", "digest") if (value := getattr(args, name)) is not None]
    with working(f"asking {slugs[0]}"):
        (reply,) = ask(slugs, ["brief", action, *given, *(["--dry-run"] if args.dry_run else []), "--", args.loop], 1)
    if reply.exit_code is None:
        raise TouchstoneError("member-unread", f"{reply.member}: {reply.stderr}")
    if reply.stderr and not args.json:
        output.note(reply.stderr.rstrip())
    lines = [reply.stdout.removesuffix("\n")] if reply.stdout else []
    return output.answer(args, {"members": [asdict(reply)]}, *lines, code=reply.exit_code)
