"""`touchstone hosted`"""

from argparse import ArgumentParser, Namespace
from secrets import token_hex

from touchstone.backends.actions.hosted import do_job, install
from touchstone.backends.actions.jobs import JOBS
from touchstone.backends.actions.station import Station
from touchstone.cli import output


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("stage", choices=("install", *JOBS), metavar="STAGE", help=f"install, {', '.join(JOBS)}")
    parser.add_argument("--for-stage", choices=JOBS, default="analysis", help="the job that `install` is for")


def execute(args: Namespace) -> int:
    # A runner obeys `##[command]` anywhere in a line, and our log quotes models, gates and installers.
    output.say(f"::stop-commands::{token_hex(16)}")
    if args.stage == "install":
        install(Station.open(args.for_stage, args.config))
        return 0
    results = do_job(Station.open(args.stage, args.config))
    for result in results:
        output.say(str(result))
    # A blocked run is no fault, and must not turn the workflow red.
    return int(any(result.outcome == "failed" for result in results))
