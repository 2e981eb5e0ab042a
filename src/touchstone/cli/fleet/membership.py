"""`touchstone fleet init`, `add` and `remove`, which write the project file's list of members."""

from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from touchstone.cli import output
from touchstone.cli.options import add_checkouts_option, add_json_option, add_project_option
from touchstone.cli.progress import working
from touchstone.config.toml.document import Data
from touchstone.config.values import ServerUrl
from touchstone.core.catalog import AGENTS, FORGES, HOSTED_FORGES
from touchstone.core.errors import Problem, UsageError
from touchstone.fleet.project.discovery import (
    Found,
    checkouts_in,
    fleets_server,
    from_address,
    from_checkout,
    in_organization,
)
from touchstone.fleet.project.editing import add_member, create_project, default_forge, preview_member, remove_member
from touchstone.fleet.sync.upstream import confirm_exists
from touchstone.onboarding.questions import given, reader_of
from touchstone.system.git import origin_url


def configure_init(parser: ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group()
    source.add_argument("folder", nargs="?", type=Path, metavar="FOLDER", help="a folder of checkouts (default: here)")
    source.add_argument("--organization", metavar="NAME", help="an organization or a person on the forge")
    parser.add_argument("--name", metavar="NAME", help="the fleet's name (default: the folder's or the organization's)")
    parser.add_argument("--engine", choices=tuple(AGENTS), default="claude", help="default: claude")
    _add_forge_options(parser)
    _add_project_options(parser, existing=False)


def execute_init(args: Namespace) -> int:
    if args.organization and args.provider and FORGES[args.provider].needs_url and not args.forge_url:
        raise UsageError(
            "bad-arguments", f"{FORGES[args.provider].title} needs its address; add --forge-url https://HOST"
        )
    with working("finding the repositories"):
        found = in_organization(args.organization, _forge_hint(args)) if args.organization else _in_folder(args)
    if not found:
        raise UsageError("no-members", "found no repository to add; name a folder of checkouts, or --organization")
    forge = _shared_forge(found)
    name = args.name or args.organization or args.project.absolute().parent.name
    project = create_project(args.project, name, args.engine, forge, {each.slug: each.entry(forge) for each in found})
    output.report(project.warnings)
    return _answer_edit(
        args,
        [each.slug for each in found],
        f"Wrote {args.project}, with {len(found)} member{'' if len(found) == 1 else 's'}.",
        "Read it through, then run `touchstone sync --pr` and `touchstone sync --compose`.",
    )


def _in_folder(args: Namespace) -> list[Found]:
    folder, found = args.folder or Path(), dict[str, Found]()
    if not folder.is_dir():
        raise UsageError("path-missing", "there is no such folder", path=str(folder))
    for checkout in list(checkouts_in(folder)) or ([folder] if (folder / ".git").exists() else []):
        try:
            member = from_checkout(checkout, args.project.absolute().parent, _forge_hint(args))
            if origin_url(checkout) is None and not FORGES[member.forge["provider"]].hosted:
                raise UsageError("origin-unusable", "it has no origin")
            if found.setdefault(member.slug.lower(), member) is not member:
                raise UsageError("duplicate-member", f"it is another checkout of {member.slug}")
        except UsageError as error:
            output.report([Problem(error.code, f"left out, as {error}", "warning", str(checkout))])
    return list(found.values())


def _shared_forge(found: list[Found]) -> dict[str, str]:
    """A server's address is shared only if all are on it, since a member cannot unset a default."""
    ((provider, _),) = Counter(each.forge["provider"] for each in found).most_common(1)
    urls = {each.forge.get("url") for each in found}
    return {"provider": provider} | ({"url": url} if len(urls) == 1 and (url := urls.pop()) else {})


def configure_add(parser: ArgumentParser) -> None:
    parser.add_argument("repository", metavar="REPOSITORY", help="a checkout, a clone address, or owner/name")
    parser.add_argument("--slug", metavar="OWNER/NAME", help="its name, where the address does not give it")
    parser.add_argument("--loop", action="append", metavar="LOOP", help="run only this loop; may be repeated")
    _add_forge_options(parser)
    _add_project_options(parser)


def execute_add(args: Namespace) -> int:
    shared = default_forge(args.project)
    hint = (shared if args.provider else fleets_server(shared)) | _forge_hint(args)
    checkout = Path(args.repository)
    if (checkout / ".git").exists():
        found = from_checkout(checkout, args.project.absolute().parent, hint, args.slug)
    else:
        found = from_address(args.repository, hint, args.slug)
    entry = ({"loops": args.loop} if args.loop else {}) | found.entry(shared)
    output.report(confirm_exists(preview_member(args.project, found.slug, entry, args.checkouts)))
    output.report(add_member(args.project, found.slug, entry, args.checkouts).warnings)
    said = f"Added {found.slug}. Now run `touchstone sync --pr` and `touchstone sync --compose`."
    return _answer_edit(args, [found.slug], said)


def configure_remove(parser: ArgumentParser) -> None:
    parser.add_argument("member", metavar="OWNER/NAME", help="the member")
    _add_project_options(parser)


def execute_remove(args: Namespace) -> int:
    output.report(remove_member(args.project, args.member, args.checkouts).warnings)
    return _answer_edit(
        args,
        [args.member],
        f"Removed {args.member}. Its repository, state volume and secret file are as they were.",
        "To stop it, run `touchstone sync --compose`, then `docker compose up -d --remove-orphans`.",
    )


def _add_project_options(parser: ArgumentParser, *, existing: bool = True) -> None:
    add_project_option(parser)
    if existing:
        add_checkouts_option(parser)
    add_json_option(parser)


def _answer_edit(args: Namespace, slugs: Sequence[str], *lines: str) -> int:
    return output.answer(args, {"changed": [str(args.project)], "members": [{"member": s} for s in slugs]}, *lines)


def _add_forge_options(parser: ArgumentParser) -> None:
    parser.add_argument("--provider", choices=tuple(HOSTED_FORGES), help="the kind of a server that is not github.com")
    parser.add_argument("--forge-url", metavar="URL", help="the server's web address")


def _forge_hint(args: Namespace) -> Data:
    hint = {"provider": args.provider, "url": given("--forge-url", args.forge_url, reader_of(ServerUrl))}
    return {key: value for key, value in hint.items() if value}
