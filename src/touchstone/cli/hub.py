"""`touchstone hub`"""

import os
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from zoneinfo import ZoneInfo

from touchstone.cli import options, output
from touchstone.config.values import canonical_time_zone
from touchstone.core import hub
from touchstone.core.errors import ConfigError, Problem, UsageError
from touchstone.core.hub.fleet import FleetLimits
from touchstone.dashboard.access import PASSWORD_VARIABLE
from touchstone.deploy import hub_secrets, secret_files
from touchstone.fleet import hub_key
from touchstone.fleet.names import compose_project_name, normalized
from touchstone.fleet.project.outline import read_outline
from touchstone.fleet.project.schema import FleetBudget
from touchstone.hub.server import serve
from touchstone.hub.settings import HubSettings
from touchstone.notifiers import apprise
from touchstone.system import folders
from touchstone.system.secrets import read_secret

_PROJECT_SETTINGS = ("name", "timezone", *FleetBudget.model_fields)


def configure(parser: ArgumentParser) -> None:
    options.add_project_option(parser)
    parser.add_argument("--host", default="127.0.0.1", metavar="ADDRESS", help="where to listen (default: %(default)s)")
    port = options.whole_number(0, 65535)
    parser.add_argument(
        "--port", type=port, default=hub.PORT, metavar="PORT", help="0 takes any free one (default: %(default)s)"
    )
    parser.add_argument(
        "--state", type=Path, metavar="FOLDER", help="its database's folder (default: in XDG_STATE_HOME)"
    )
    parser.add_argument("--members", nargs="+", metavar="SLUG", help="the fleet, in place of a project file")
    parser.add_argument("--name", metavar="NAME", help="with --members: the fleet's name")
    parser.add_argument("--timezone", metavar="ZONE", help="with --members: that of the daily digest")
    parser.add_argument("--monthly-usd", type=_dollars, metavar="N", help="with --members: as under [budget]")
    for name, least in (("--monthly-tokens", 0), ("--max-open-pull-requests", 1), ("--max-parallel-runs", 1)):
        parser.add_argument(
            name, type=options.whole_number(least), metavar="N", help="with --members: as under [budget]"
        )


def execute(args: Namespace) -> int:
    given = {name: value for name in _PROJECT_SETTINGS if (value := getattr(args, name)) is not None}
    folder = args.project.parent
    if args.members:
        name, timezone, members = given.pop("name", "fleet"), given.pop("timezone", "UTC"), args.members
        limits = FleetLimits(**FleetBudget(**given).model_dump())
    elif given:
        raise UsageError(
            "bad-arguments", f"--{next(iter(given)).replace('_', '-')} needs --members; or set it in the project"
        )
    else:
        outline = read_outline(args.project)
        name, timezone, members, limits = outline.name, outline.timezone, outline.slugs, outline.limits
        _load_secrets(folder)
    addresses = apprise.addresses_in(read_secret(hub.NOTIFY_VARIABLE) or "")
    apprise.check(addresses)
    state, key, password = args.state or _default_state(name), hub_key.key_for(folder), read_secret(PASSWORD_VARIABLE)
    settings = HubSettings(name, members, limits, state, key, _zone(timezone), addresses, password)

    def announce(url: str) -> None:
        output.say(f"The hub of {name} is at {url}, for {len(members)} member{'s' * (len(members) != 1)}.")
        output.say(f"It grants at most ${limits.monthly_usd:,.2f} a month. {limits.of_work}")
        if not args.members:
            output.say(
                f"Give its address as url under [hub] in {args.project}. `touchstone fleet token` joins a member."
            )
        if not addresses:
            output.say(f"Nobody is notified, as {hub.NOTIFY_VARIABLE} is not set.")

    serve(settings, args.host, args.port, announce)
    return 0


def _load_secrets(folder: Path) -> None:
    """The environment wins over the file."""
    if not read_secret(hub.KEY_VARIABLE):
        hub_secrets.ensure_key(folder)
    if (file := folder / hub_key.OWN_FILE).exists():
        for name, value in secret_files.read(file).items():
            os.environ.setdefault(name, value)


def _default_state(name: str) -> Path:
    return folders.user_state() / "hubs" / compose_project_name(normalized(name))


def _zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(canonical_time_zone(name))
    except (ValueError, KeyError):
        raise ConfigError([Problem("invalid-value", f'"{name}" is no time zone; write it like Europe/Paris')]) from None


def _dollars(text: str) -> float:
    if not text.replace(".", "", 1).isdecimal():
        raise ArgumentTypeError("give an amount in US dollars, such as 250")
    return float(text)
