"""`touchstone fleet logs`"""

import json
from argparse import ArgumentParser, Namespace

from touchstone.cli import options, output
from touchstone.cli.fleet.options import add_fleet_options
from touchstone.cli.fleet.relay import say_from
from touchstone.core.errors import Problem
from touchstone.fleet.operations.logs import read_logs
from touchstone.fleet.operations.roster import roster


def configure(parser: ArgumentParser) -> None:
    add_fleet_options(parser)
    parser.add_argument("-f", "--follow", action="store_true", help="go on printing lines as they come")
    lines = options.whole_number(0)
    parser.add_argument("--tail", type=lines, default=50, metavar="N", help="each member's last N lines (default: 50)")


def execute(args: Namespace) -> int:
    slugs, code = roster(args.project, args.member), 0
    width = max(map(len, slugs))
    for line in read_logs(slugs, args.tail, follow=args.follow):
        if line.trouble:
            output.report([Problem("member-unread", f"{line.member}: {line.text}")])
            code = 1
        elif args.json:
            output.say(json.dumps({"member": line.member, "line": line.text}))
        else:
            say_from(line.member, width, line.text)
    return code
