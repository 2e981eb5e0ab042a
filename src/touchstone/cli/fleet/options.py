"""Options that the commands over a fleet share."""

from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path

PROJECT_FILE = Path("touchstone-project.toml")


def add_project_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--project",
        type=Path,
        default=PROJECT_FILE,
        metavar="FILE",
        help="the project file (default: %(default)s)",
    )


def add_member_options(parser: ArgumentParser) -> None:
    add_project_option(parser)
    parser.add_argument(
        "--member",
        action="append",
        default=[],
        metavar="SLUG",
        help="only this member, or those that match a pattern such as 'acme/*'; may be repeated",
    )


def add_json_option(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def add_jobs_option(parser: ArgumentParser) -> None:
    parser.add_argument("--jobs", type=_jobs, default=4, metavar="N", help="members at a time (default: %(default)s)")


def _jobs(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise ArgumentTypeError("give a whole number from 1 up")
    return int(text)
