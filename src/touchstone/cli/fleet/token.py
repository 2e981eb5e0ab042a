"""`touchstone fleet token`"""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path

from touchstone.cli import options, output
from touchstone.core import hub
from touchstone.core.errors import UsageError
from touchstone.core.hub import tokens
from touchstone.fleet.hub_key import key_for
from touchstone.fleet.operations.roster import chosen
from touchstone.fleet.project.outline import Outline, read_outline


def configure(parser: ArgumentParser) -> None:
    kinds = parser.add_mutually_exclusive_group(required=True)
    kinds.add_argument("--member", metavar="OWNER/NAME", help="the variables with which this member joins the hub")
    kinds.add_argument("--webhook", action="store_true", help="the secret with which a forge signs its webhooks")
    kinds.add_argument("--operator", action="store_true", help="the password of the hub's dashboard and metrics")
    options.add_project_option(parser)
    parser.add_argument("--compose", type=Path, metavar="PATH", help="the Compose file, if it is elsewhere")
    options.add_json_option(parser)


def execute(args: Namespace) -> int:
    outline = read_outline(args.project)
    key = key_for((args.compose or args.project).parent)
    # `print`, because `output` would redact the token.
    if args.member:
        variables = _joining(outline, key, args.member)
        facts, text = {"variables": variables}, "\n".join(f"{name}={value}" for name, value in variables.items())
        print(json.dumps({"ok": True, **facts}) if args.json else text)
    else:
        token = tokens.webhook_secret(key) if args.webhook else tokens.operator_token(key)
        print(json.dumps({"ok": True, "token": token}) if args.json else token)
    return 0


def _joining(outline: Outline, key: str, pattern: str) -> dict[str, str]:
    slug, *others = chosen(outline.slugs, [pattern], outline.path)
    if others:
        raise UsageError("bad-arguments", "each member has a token of its own; name one")
    if outline.hub.url is None:
        output.note(f"The member also needs {hub.URL_VARIABLE}. Set url under [hub], and it is printed too.")
    address = {hub.URL_VARIABLE: outline.hub.url} if outline.hub.url else {}
    return {**address, hub.TOKEN_VARIABLE: tokens.member_token(key, slug)}
