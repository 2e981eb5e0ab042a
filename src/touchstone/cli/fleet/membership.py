"""The options and the output that `fleet init`, `fleet add` and `fleet remove` share."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence

from touchstone.cli import output
from touchstone.cli.options import add_checkouts_option, add_json_option, add_project_option
from touchstone.config.toml.document import Data
from touchstone.config.values import ServerUrl
from touchstone.core.catalog import HOSTED_FORGES
from touchstone.onboarding.questions import given, reader_of


def add_project_options(parser: ArgumentParser, *, existing: bool = True) -> None:
    add_project_option(parser)
    if existing:
        add_checkouts_option(parser)
    add_json_option(parser)


def answer_edit(args: Namespace, slugs: Sequence[str], *lines: str) -> int:
    return output.answer(args, {"changed": [str(args.project)], "members": [{"member": s} for s in slugs]}, *lines)


def add_forge_options(parser: ArgumentParser) -> None:
    parser.add_argument("--provider", choices=tuple(HOSTED_FORGES), help="the kind of a server that is not github.com")
    parser.add_argument("--forge-url", metavar="URL", help="the server's web address")


def forge_hint(args: Namespace) -> Data:
    hint = {"provider": args.provider, "url": given("--forge-url", args.forge_url, reader_of(ServerUrl))}
    return {key: value for key, value in hint.items() if value}
