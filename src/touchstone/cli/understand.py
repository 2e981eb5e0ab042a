"""`touchstone understand`"""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from touchstone.cli import output
from touchstone.cli.options import Subcommands, whole_number
from touchstone.context.repository_map import answers
from touchstone.core.lazy import LazyModule

if TYPE_CHECKING:
    from touchstone.context.repository_map import server
else:
    server = LazyModule("touchstone.context.repository_map.server")


def configure(parser: ArgumentParser) -> None:
    commands = Subcommands(parser)
    scan = commands.add("scan", _scan, "map a folder, and say what was found and what was left out")
    guide = commands.add("guide", _guide, "introduce a project: entry points, main modules, tests and reading order")
    query = commands.add("query", _query, "find a symbol's definition, users and tests, or the code behind a problem")
    for each in (scan, guide):
        each.add_argument(
            "path", type=Path, nargs="?", default=".", metavar="PATH", help="a folder (default: this one)"
        )
    query.add_argument("path", type=Path, metavar="PATH", help="a folder")
    query.add_argument(
        "text", nargs="+", metavar="TEXT", help="a symbol, such as Context.invoke, or a problem in words"
    )
    query.add_argument(
        "--limit",
        type=whole_number(1, answers.MOST_RESULTS),
        default=answers.RESULTS,
        metavar="N",
        help="results in each list (default: %(default)s)",
    )
    mcp = commands.add("mcp", _mcp, "serve scan, guide and query to an agent, by MCP over stdio", has_json=False)
    mcp.add_argument("paths", type=Path, nargs="*", metavar="PATH", help="the folders it may read (default: this one)")


def _scan(args: Namespace) -> int:
    return _print(args, answers.scan(args.path))


def _guide(args: Namespace) -> int:
    return _print(args, answers.guide(args.path))


def _query(args: Namespace) -> int:
    return _print(args, answers.query(args.path, " ".join(args.text), args.limit))


def _mcp(args: Namespace) -> int:
    server.serve(args.paths or [Path()])
    return 0


def _print(args: Namespace, answer: answers.Answer) -> int:
    return output.answer(args, answer.facts, *answer.lines)
