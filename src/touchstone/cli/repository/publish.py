"""`touchstone publish`"""

from argparse import ArgumentParser, Namespace

from touchstone.cli import options, output
from touchstone.cli.opening import open_and_warn
from touchstone.cli.progress import working
from touchstone.state.saved_runs import kept_named
from touchstone.worker.runner import sole_runner
from touchstone.worker.saved_runs.release import publish_kept


def configure(parser: ArgumentParser) -> None:
    options.add_kept_run_argument(parser)
    options.add_json_option(parser)


def execute(args: Namespace) -> int:
    repository = open_and_warn(args, refresh=True)
    with working("checking the patch again"), sole_runner(repository) as store:
        result = publish_kept(store, kept_named(store, args.id))
    return output.answer_runs(args, [result])
