"""`touchstone demo`"""

import tempfile
from argparse import ArgumentParser, Namespace
from pathlib import Path

from touchstone.cli import output
from touchstone.cli.progress import working
from touchstone.core.errors import UsageError
from touchstone.demo.tour import tour


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--path", type=Path, metavar="FOLDER", help="a new or empty folder (default: a temporary one)")


def execute(args: Namespace) -> int:
    folder = (args.path or Path(tempfile.mkdtemp(prefix="touchstone-demo-"))).resolve()
    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()):
        raise UsageError("folder-not-empty", f"{folder} is not empty; name a new folder")
    with working("making the repositories") as work:
        for text in tour(folder, work.doing):
            output.say(text)
    return 0
