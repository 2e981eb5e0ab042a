"""`touchstone run`"""

from argparse import ArgumentParser, Namespace

from touchstone.cli import output
from touchstone.core.errors import UsageError
from touchstone.core.outcomes import exit_code
from touchstone.pipeline.desk import check_loop_exists
from touchstone.pipeline.handoffs import Task
from touchstone.pipeline.repository import open_repository
from touchstone.pipeline.runner import run_task, sole_runner


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("loop", metavar="LOOP", help="the loop's name in the configuration")
    parser.add_argument("--issue", type=int, metavar="N", help="work on this issue, which must carry the loop's label")
    parser.add_argument("--dry-run", action="store_true", help="call the engine and run the gates, but publish nothing")


def execute(args: Namespace) -> int:
    repository = open_repository(args.config, refresh=True)
    output.report(repository.config.warnings)
    check_loop_exists(repository, args.loop)
    if args.issue is not None and not repository.settings.loop[args.loop].issue_label:
        raise UsageError(
            "bad-arguments", f"--issue needs a loop that works from issues; set loop.{args.loop}.issue_label"
        )
    if args.issue is not None and args.issue < 1:
        raise UsageError("bad-arguments", "--issue takes an issue's number, which is 1 or more")
    with sole_runner(repository) as desk:
        result = run_task(desk, Task(loop=args.loop, issue=args.issue, dry_run=args.dry_run))
    output.say(str(result))
    return exit_code([result])
