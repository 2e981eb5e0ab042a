"""`touchstone run`"""

from argparse import ArgumentParser, Namespace

from touchstone.cli import output
from touchstone.core.outcomes import exit_code
from touchstone.pipeline.desk import check_loop_exists
from touchstone.pipeline.repository import open_repository
from touchstone.pipeline.runner import run_loop, sole_runner


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("loop", metavar="LOOP", help="the loop's name in the configuration")
    parser.add_argument("--dry-run", action="store_true", help="call the engine and run the gates, but publish nothing")


def execute(args: Namespace) -> int:
    repository = open_repository(args.config, refresh=True)
    output.report(repository.config.warnings)
    check_loop_exists(repository, args.loop)
    with sole_runner(repository) as desk:
        result = run_loop(desk, args.loop, dry_run=args.dry_run)
    output.say(str(result))
    return exit_code([result])
