"""What the three scheduler commands share."""

from argparse import ArgumentParser
from pathlib import Path

from touchstone.cli import options
from touchstone.deploy.timers.timer import MANAGERS, NATIVE, Timer


def add_common(parser: ArgumentParser) -> None:
    options.add_json_option(parser)
    parser.add_argument("--scheduler", choices=MANAGERS, default=NATIVE, help="default: this system's")


def add_changing(parser: ArgumentParser) -> None:
    add_common(parser)
    options.add_dry_run_option(parser)
    parser.add_argument("--output", type=Path, metavar="FOLDER", help="use this folder, and call no service manager")


def described(timer: Timer) -> dict[str, object]:
    return {
        "scheduler": timer.manager.kind,
        "name": timer.job.name,
        "files": list(map(str, timer.files)),
        "secrets": str(timer.job.secrets),
    }
