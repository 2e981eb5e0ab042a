"""`touchstone fleet add`"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from touchstone.cli import output
from touchstone.cli.fleet.membership import add_forge_options, add_project_options, answer_edit, forge_hint
from touchstone.fleet.project.discovery import fleets_server, from_address, from_checkout
from touchstone.fleet.project.editing import add_member, default_forge, preview_member
from touchstone.fleet.sync.upstream import confirm_exists


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("repository", metavar="REPOSITORY", help="a checkout, a clone address, or owner/name")
    parser.add_argument("--slug", metavar="OWNER/NAME", help="its name, where the address does not give it")
    parser.add_argument("--loop", action="append", metavar="LOOP", help="run only this loop; may be repeated")
    add_forge_options(parser)
    add_project_options(parser)


def execute(args: Namespace) -> int:
    shared = default_forge(args.project)
    hint = (shared if args.provider else fleets_server(shared)) | forge_hint(args)
    checkout = Path(args.repository)
    if (checkout / ".git").exists():
        found = from_checkout(checkout, args.project.absolute().parent, hint, args.slug)
    else:
        found = from_address(args.repository, hint, args.slug)
    entry = ({"loops": args.loop} if args.loop else {}) | found.entry(shared)
    output.report(confirm_exists(preview_member(args.project, found.slug, entry, args.checkouts)))
    output.report(add_member(args.project, found.slug, entry, args.checkouts).warnings)
    said = f"Added {found.slug}. Now run `touchstone sync --pr` and `touchstone sync --compose`."
    return answer_edit(args, [found.slug], said)
