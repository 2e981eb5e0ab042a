"""`touchstone fleet run`"""

from argparse import ArgumentParser, Namespace

from touchstone.cli import options
from touchstone.cli.fleet.options import add_fleet_options, add_jobs_option
from touchstone.cli.fleet.relay import relay
from touchstone.core.errors import UsageError


def configure(parser: ArgumentParser) -> None:
    options.add_run_arguments(parser)
    add_fleet_options(parser)
    parser.add_argument("--all", action="store_true", help="run it in every member")
    add_jobs_option(parser)


def execute(args: Namespace) -> int:
    if bool(args.member) == args.all:
        raise UsageError(
            "members-unchosen", "a run spends money, so say where: give either --member OWNER/NAME or --all"
        )
    return relay(args, ["run", *(["--dry-run"] if args.dry_run else [])])
