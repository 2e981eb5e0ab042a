"""`touchstone fleet secret set`"""

import re
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Mapping, Sequence

from touchstone.cli import options, output
from touchstone.cli.fleet.secret_input import read_values
from touchstone.core.errors import ConfigError, Problem, UsageError
from touchstone.core.hub import NOTIFY_VARIABLE
from touchstone.core.sanitize import first_few
from touchstone.deploy import hub_secrets
from touchstone.deploy.compose import secrets
from touchstone.deploy.compose.advice import compose_command, fleet_command
from touchstone.fleet.hub_key import KUBERNETES_FILE
from touchstone.fleet.names import COMPOSE_FILE, service_name
from touchstone.fleet.operations.roster import chosen
from touchstone.fleet.project.loader import load_project
from touchstone.fleet.project.member import Member
from touchstone.notifiers import apprise

_NAMED = 3


def configure(parser: ArgumentParser) -> None:
    summary = "set variables in the secret files of the members that use them, from a prompt or standard input"
    command = options.Subcommands(parser).add("set", _set, summary)
    command.add_argument("names", nargs="+", metavar="NAME", help="a variable, such as GH_TOKEN; never its value")
    command.add_argument("--from-env", action="store_true", help="take each value from the variable of that name")
    options.add_member_option(command)
    options.add_project_option(command)
    options.add_checkouts_option(command)
    options.add_compose_option(command)


def _set(args: Namespace) -> int:
    everyone, folder = load_project(args.project, args.checkouts).members, args.compose.parent
    slugs = set(chosen([member.slug for member in everyone], args.member, args.project))
    members = [member for member in everyone if member.slug in slugs]
    if problems := secrets.folder_refusals(folder, map(service_name, slugs)):
        raise ConfigError(problems)
    used = {member.slug: secrets.variables_of(member, folder) for member in members}
    _check_names(args.names, set().union(*used.values()))
    names = list(dict.fromkeys(args.names))
    recipients = {n: _recipients(n, members, used, args.member) for n in names if n not in hub_secrets.VARIABLES}
    values = read_values(names, from_environment=args.from_env)
    of_hub = {name: values[name] for name in names if name not in recipients}
    apprise.check(apprise.addresses_in(of_hub.get(NOTIFY_VARIABLE, "")))
    given: dict[str, dict[str, str]] = {}
    for name, those in recipients.items():
        for member in those:
            given.setdefault(member.slug, {})[name] = values[name]
    changed = secrets.write(folder, [member for member in members if member.slug in given], given)
    changed += [hub_secrets.set_values(folder, of_hub)] if of_hub else []
    inspections = {secrets.file_of(member, folder): secrets.inspect(member, folder) for member in members}
    output.report(Problem("secret-file", fault, "warning") for each in inspections.values() for fault in each.faults)
    lines = [
        f"Set {name} for {first_few([each.slug for each in those], _NAMED)}." for name, those in recipients.items()
    ]
    lines += [f"Set {name} for the hub." for name in of_hub]
    if blank := secrets.blank_names(inspections):
        command = fleet_command(["secret", "set", *blank], args.compose, args.project)
        lines += ["Still blank:", *secrets.blank_lines(inspections), f"Set them with `{command}`."]
    facts = [{"member": slug, "variables": list(given[slug])} for slug in sorted(given)]
    return output.answer(args, {"changed": list(map(str, changed)), "members": facts}, *lines, *_next_steps(args))


def _check_names(names: Sequence[str], known: set[str]) -> None:
    """An argument that is not a name may be a secret, so it is not repeated."""
    for number, name in enumerate(names, 1):
        if name not in known and not re.fullmatch(r"[A-Z_][A-Z0-9_]*|(https?|all|no)_proxy", name):
            message = (
                f"argument {number} is not a variable's name, such as GH_TOKEN. Give only names here, as others can "
                "read a command's arguments; values come from a prompt, standard input or --from-env"
            )
            raise UsageError("bad-arguments", message)


def _recipients(
    name: str, members: Sequence[Member], used: Mapping[str, set[str]], patterns: Sequence[str]
) -> list[Member]:
    """Those that use the variable, and those that are named in full. If none uses it, all that a pattern matches."""
    named = {pattern.strip().lower() for pattern in patterns}
    users = [member for member in members if name in used[member.slug] or member.slug.lower() in named]
    if patterns:
        return users or list(members)
    if not users:
        known = ", ".join(sorted(set().union(*used.values()))) or "none"
        message = f"no member uses {name} (they use: {known}); to set it anyway, name them with --member"
        raise UsageError("secret-unused", message)
    if servers := secrets.differing_hosts(name, users):
        message = (
            f"members send {name} to different servers ({first_few(servers, _NAMED)}), and each would learn this "
            "value; choose those of one server with --member"
        )
        raise UsageError("secret-refused", message)
    return users


def _next_steps(args: Namespace) -> Iterator[str]:
    if not args.compose.exists() and (args.project.parent / KUBERNETES_FILE).exists():
        yield "For the hub's, run `touchstone sync --kubernetes FILE`, apply what it names, and restart the hub."
        return
    if not args.compose.exists():
        path = [] if args.compose == COMPOSE_FILE else [str(args.compose)]
        yield f"Next, write the Compose file: `{options.command_for(args, 'sync', '--compose', *path)}`."
        return
    yield f"Containers get the new values with `{compose_command(args.compose)} up -d`; a restart is not enough."
    yield f"To try every member's gates first, for free: `{fleet_command(['validate'], args.compose, args.project)}`."
