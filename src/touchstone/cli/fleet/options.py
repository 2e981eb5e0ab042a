"""Options that the commands over a fleet share."""

from argparse import ArgumentParser
from pathlib import Path

from touchstone.cli.options import add_json_option, whole_number

PROJECT_FILE = Path("touchstone-project.toml")


def add_project_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--project", type=Path, default=PROJECT_FILE, metavar="FILE", help="the project file (default: %(default)s)"
    )


def add_checkouts_option(parser: ArgumentParser) -> None:
    parser.add_argument("--checkouts", type=Path, metavar="FILE", help="maps checkout names to folders")


def add_member_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--member",
        action="append",
        default=[],
        metavar="OWNER/NAME",
        help="only this member, or those that match a pattern such as 'acme/*'; may be repeated",
    )


def add_fleet_options(parser: ArgumentParser) -> None:
    """For a command that sees or steers the members' containers."""
    add_project_option(parser)
    add_member_option(parser)
    add_json_option(parser)


def add_jobs_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--jobs", type=whole_number(1), default=4, metavar="N", help="members at a time (default: %(default)s)"
    )
