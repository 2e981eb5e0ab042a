"""`touchstone fleet run`"""

from argparse import ArgumentParser, Namespace

from touchstone.cli.fleet.options import add_jobs_option, add_json_option, add_member_options
from touchstone.cli.fleet.relay import relay
from touchstone.core.errors import UsageError


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("loop", metavar="LOOP", help="the loop's name in the configuration")
    add_member_options(parser)
    parser.add_argument("--all", action="store_true", help="run it in every member")
    parser.add_argument("--dry-run", action="store_true", help="call the engine and run the gates, but publish nothing")
    add_jobs_option(parser)
    add_json_option(parser)


def execute(args: Namespace) -> int:
    if bool(args.member) == args.all:
        raise UsageError("members-unchosen", "a run spends money, so say where: give either --member SLUG or --all")
    return relay(args, ["run", *(["--dry-run"] if args.dry_run else [])])
