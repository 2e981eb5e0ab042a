"""`touchstone run`"""

from argparse import ArgumentParser, Namespace

from touchstone.app.worker import open_worker
from touchstone.cli import options, output
from touchstone.cli.opening import open_and_warn
from touchstone.cli.progress import working
from touchstone.core.errors import UsageError
from touchstone.core.job import Job, work_on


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
    repository.check_loop_exists(args.loop)
    if args.issue is not None and not repository.settings.loop[args.loop].issue_label:
        raise UsageError(
            "bad-arguments", f"--issue needs a loop that works from issues; set loop.{args.loop}.issue_label"
        )
    with working(f"{args.loop}: starting"), open_worker(repository) as worker:
        result = worker.run(
            Job(loop=args.loop, work=work_on(args.issue), mode="dry_run" if args.dry_run else "publish")
        )
    return output.answer_runs(args, [result])
