"""`touchstone run`"""

from argparse import ArgumentParser, Namespace

from touchstone.cli import options, output
from touchstone.cli.opening import open_and_warn
from touchstone.cli.progress import working
from touchstone.core.errors import UsageError
from touchstone.core.run_state import Task
from touchstone.state.store import check_loop_exists
from touchstone.worker.runner import run_task, sole_runner


def configure(parser: ArgumentParser) -> None:
    options.add_run_arguments(parser)
    parser.add_argument(
        "--issue",
        type=options.whole_number(1),
        metavar="N",
        help="work on this issue, which must carry the loop's label",
    )
    options.add_json_option(parser)


def execute(args: Namespace) -> int:
    repository = open_and_warn(args, refresh=True)
    check_loop_exists(repository, args.loop)
    if args.issue is not None and not repository.settings.loop[args.loop].issue_label:
        raise UsageError(
            "bad-arguments", f"--issue needs a loop that works from issues; set loop.{args.loop}.issue_label"
        )
    with working(f"{args.loop}: starting"), sole_runner(repository) as store:
        result = run_task(store, Task(loop=args.loop, issue=args.issue, dry_run=args.dry_run))
    return output.answer_runs(args, [result])
