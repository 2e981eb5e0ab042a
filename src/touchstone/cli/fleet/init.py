"""`touchstone fleet init`"""

from argparse import ArgumentParser, Namespace
from collections import Counter
from pathlib import Path

from touchstone.cli import output
from touchstone.cli.fleet.membership import add_forge_options, add_project_options, answer_edit, forge_hint
from touchstone.cli.progress import working
from touchstone.core.catalog import AGENTS, FORGES
from touchstone.core.errors import Problem, UsageError
from touchstone.fleet.project.discovery import Found, checkouts_in, from_checkout, in_organization
from touchstone.fleet.project.editing import create_project
from touchstone.system.git import origin_url


def configure(parser: ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group()
    source.add_argument("folder", nargs="?", type=Path, metavar="FOLDER", help="a folder of checkouts (default: here)")
    source.add_argument("--organization", metavar="NAME", help="an organization or a person on the forge")
    parser.add_argument("--name", metavar="NAME", help="the fleet's name (default: the folder's or the organization's)")
    parser.add_argument("--engine", choices=tuple(AGENTS), default="claude", help="default: claude")
    add_forge_options(parser)
    add_project_options(parser, existing=False)


def execute(args: Namespace) -> int:
    if args.organization and args.provider and FORGES[args.provider].needs_url and not args.forge_url:
        raise UsageError(
            "bad-arguments", f"{FORGES[args.provider].title} needs its address; add --forge-url https://HOST"
        )
    with working("finding the repositories"):
        found = in_organization(args.organization, forge_hint(args)) if args.organization else _in_folder(args)
    if not found:
        raise UsageError("no-members", "found no repository to add; name a folder of checkouts, or --organization")
    forge = _shared_forge(found)
    name = args.name or args.organization or args.project.absolute().parent.name
    project = create_project(args.project, name, args.engine, forge, {each.slug: each.entry(forge) for each in found})
    output.report(project.warnings)
    return answer_edit(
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
            member = from_checkout(checkout, args.project.absolute().parent, forge_hint(args))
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
