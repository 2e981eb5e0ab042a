"""`touchstone run-due`"""

import logging
from argparse import ArgumentParser, Namespace

from touchstone.cli import output
from touchstone.core.errors import UsageError
from touchstone.core.outcomes import exit_code
from touchstone.pipeline.desk import check_loop_exists
from touchstone.pipeline.repository import open_repository
from touchstone.pipeline.runner import sole_runner
from touchstone.pipeline.wake import wake
from touchstone.state.folder import Busy

log = logging.getLogger(__name__)


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--loop", metavar="LOOP", help="consider only this loop")
    parser.add_argument("--force", action="store_true", help="with --loop: run it even if it is not due")


def execute(args: Namespace) -> int:
    if args.force and not args.loop:
        raise UsageError("bad-arguments", "--force needs --loop, to say which loop to run")
    repository = open_repository(args.config, refresh=True)
    output.report(repository.config.warnings)
    if args.loop:
        check_loop_exists(repository, args.loop)
    results = []
    try:
        with sole_runner(repository) as desk:
            for result in wake(desk, args.loop, force=args.force):
                output.say(str(result))
                results.append(result)
    except Busy:
        if args.force:
            raise
        log.info("skipped, as another run is going on; what is due will run at the next wake")
    return exit_code(results)
