"""`touchstone publish`"""

from argparse import ArgumentParser, Namespace

from touchstone.app.worker import open_worker
from touchstone.cli import options, output
from touchstone.cli.opening import open_and_warn
from touchstone.cli.progress import working
from touchstone.state.saved_runs import saved_run_named
from touchstone.worker.saved_runs.decisions import publish_saved_run


def configure(parser: ArgumentParser) -> None:
    options.add_kept_run_argument(parser)
    options.add_json_option(parser)


def execute(args: Namespace) -> int:
    repository = open_and_warn(args, refresh=True)
    with working("checking the patch again"), open_worker(repository) as worker:
        result = publish_saved_run(worker, saved_run_named(worker.store, args.id))
    return output.answer_runs(args, [result])
