"""`touchstone publish`"""

from argparse import ArgumentParser, Namespace

from touchstone.cli import output
from touchstone.core.outcomes import exit_code
from touchstone.pipeline.candidates.kept import kept_named
from touchstone.pipeline.candidates.release import publish_kept
from touchstone.pipeline.repository import open_repository
from touchstone.pipeline.runner import sole_runner


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help="the id of a rehearsed, imported or paused run, or the start of it")


def execute(args: Namespace) -> int:
    repository = open_repository(args.config, refresh=True)
    output.report(repository.config.warnings)
    with sole_runner(repository) as desk:
        result = publish_kept(desk, kept_named(desk, args.id))
    output.say(str(result))
    return exit_code([result])
