"""Opens the repository that a command acts on. Kept apart because `sync` and `profile` must not import `app`."""

from argparse import Namespace

from touchstone.app.repository import open_repository
from touchstone.cli import output
from touchstone.state.repository import Repository


def open_and_warn(args: Namespace, *, refresh: bool) -> Repository:
    repository = open_repository(args.config, refresh=refresh)
    output.report(repository.config.warnings)
    return repository
