"""`touchstone fleet init`, `add` and `remove`, which write the project file's list of members."""

from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from touchstone.cli import options, output
from touchstone.cli.progress import working
from touchstone.config.toml.document import Data
from touchstone.config.values import ServerUrl
from touchstone.core.catalog import AGENTS, FORGES, HOSTED_FORGES
from touchstone.core.errors import Problem, UsageError
from touchstone.deploy.volumes import compose_volume
from touchstone.fleet.project.discovery import (
    Found,
    checkouts_in,
    combined_hint,
    from_address,
    from_checkout,
    in_organization,
    server_of,
)
from touchstone.fleet.project.editing import add_members, create_project, default_forge, preview_member, remove_member
from touchstone.fleet.project.loader import Project, load_project
from touchstone.fleet.project.organization import Finding, compare
from touchstone.fleet.project.seen import record_seen, seen_file
from touchstone.fleet.sync.upstream import confirm_exists
from touchstone.onboarding.questions import given, reader_of
from touchstone.system.git import origin_url

_ENGINE = "claude"


def configure_init(parser: ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group()
    source.add_argument("folder", nargs="?", type=Path, metavar="FOLDER", help="a folder of checkouts (default: here)")
    source.add_argument("--organization", metavar="NAME", help="an organization, a group or a person; may be run again")
    parser.add_argument("--name", metavar="NAME", help="the fleet's name (default: the folder's or the organization's)")
    parser.add_argument("--engine", choices=tuple(AGENTS), help=f"default: {_ENGINE}")
    _add_forge_options(parser)
    _add_project_options(parser)


def execute_init(args: Namespace) -> int:
    if args.organization and args.project.exists():
        return _init_again(args)
    with working("finding the repositories", logged=True):
        found = in_organization(args.organization, _forge_hint(args)) if args.organization else _in_folder(args)
    if not found:
        raise UsageError("no-members", "found no repository to add; name a folder of checkouts, or --organization")
    forge, slugs = _shared_forge(found), [each.slug for each in found]
    name, engine = args.name or args.organization or args.project.absolute().parent.name, args.engine or _ENGINE
    project = create_project(args.project, name, engine, forge, {each.slug: each.entry(forge) for each in found})
    output.report(project.warnings)
    return _answer_edit(
        args,
        slugs,
        record_seen(args.project, slugs, afresh=True) if args.organization else [],
        f"Wrote {args.project}, with {len(found)} member{'' if len(found) == 1 else 's'}.",
        f"Read it through. {_next_step(args)}",
    )


def _init_again(args: Namespace) -> int:
    project, shared = load_project(args.project, args.checkouts), default_forge(args.project)
    if args.name not in (None, project.name) or args.engine not in (None, *_engines(project)):
        message = "--name and --engine apply only to a new project file; edit this one instead"
        output.report([Problem("conflicting-options", message, "warning", str(args.project))])
    server = server_of(combined_hint(shared, _forge_hint(args)))
    with working("finding the repositories", logged=True):
        findings = compare(project, args.organization, server)
    added = {
        each.member: from_address(each.member, server).entry(shared) for each in findings if each.status == "added"
    }
    project = add_members(args.project, added, args.checkouts) if added else project
    recorded = record_seen(args.project, (member.slug for member in project.members))
    output.report(project.warnings)
    lines = [f"{each.member}: {_explain(each, project)}" for each in findings]
    lines.append(f"Added {len(added)} to {args.project}. {_next_step(args)}" if added else "There is nothing to add.")
    changed = [*([args.project] if added else []), *recorded]
    return output.answer(args, {"changed": list(map(str, changed)), "members": list(map(asdict, findings))}, *lines)


def _engines(project: Project) -> set[str]:
    return {engine.name for member in project.members for engine in member.settings.engines_in_use()}


def _explain(finding: Finding, project: Project) -> str:
    slug, remove = finding.member, f"to take it out, run `touchstone fleet remove {finding.member}`"
    if finding.status == "renamed":
        if str(finding.renamed_to).lower() in {member.slug.lower() for member in project.members}:
            return f"renamed to {finding.renamed_to}, which is a member too; {remove}"
        volume = compose_volume(next(member for member in project.members if member.slug == slug))
        return f'renamed to {finding.renamed_to}; write that in its table, and keep its state with volume = "{volume}"'
    return {
        "added": "added",
        "left out": f"left out, as it was removed before; to have it back, run `touchstone fleet add {slug}`",
        "archived": f"archived, so it takes no pull request; {remove}",
        "gone": f"gone from the forge, or hidden from your token; {remove}",
    }[finding.status]


def _next_step(args: Namespace) -> str:
    command = options.command_for(args, "sync", "--pr")
    return f"Next, `{command}` proposes the settings to each repository; add --merge to merge them too."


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
    hint = combined_hint(shared, _forge_hint(args))
    checkout = Path(args.repository)
    if (checkout / ".git").exists():
        found = from_checkout(checkout, args.project.absolute().parent, hint, args.slug)
    else:
        found = from_address(args.repository, hint, args.slug)
    entry = ({"loops": args.loop} if args.loop else {}) | found.entry(shared)
    output.report(confirm_exists(preview_member(args.project, found.slug, entry, args.checkouts)))
    output.report(add_members(args.project, {found.slug: entry}, args.checkouts).warnings)
    recorded = record_seen(args.project, [found.slug]) if seen_file(args.project).exists() else []
    return _answer_edit(args, [found.slug], recorded, f"Added {found.slug}. {_next_step(args)}")


def configure_remove(parser: ArgumentParser) -> None:
    parser.add_argument("member", metavar="OWNER/NAME", help="the member")
    _add_project_options(parser)


def execute_remove(args: Namespace) -> int:
    output.report(remove_member(args.project, args.member, args.checkouts).warnings)
    return _answer_edit(
        args,
        [args.member],
        record_seen(args.project, [args.member]),
        f"Removed {args.member}. Its repository, state volume and secret file are as they were.",
        "To stop it, run `touchstone sync --compose`, then `docker compose up -d --remove-orphans`.",
    )


def _add_project_options(parser: ArgumentParser) -> None:
    options.add_project_option(parser)
    options.add_checkouts_option(parser)
    options.add_json_option(parser)


def _answer_edit(args: Namespace, slugs: Sequence[str], recorded: Sequence[Path], *lines: str) -> int:
    changed = [str(path) for path in (args.project, *recorded)]
    return output.answer(args, {"changed": changed, "members": [{"member": s} for s in slugs]}, *lines)


def _add_forge_options(parser: ArgumentParser) -> None:
    parser.add_argument("--provider", choices=tuple(HOSTED_FORGES), help="the kind of a server that is not github.com")
    parser.add_argument("--forge-url", metavar="URL", help="the server's web address")


def _forge_hint(args: Namespace) -> Data:
    hint = {"provider": args.provider, "url": given("--forge-url", args.forge_url, reader_of(ServerUrl))}
    return {key: value for key, value in hint.items() if value}
