"""`touchstone dashboard`"""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path

from touchstone.app.repository import open_repository
from touchstone.cli import options, output
from touchstone.core.errors import UsageError
from touchstone.dashboard.access import PASSWORD_VARIABLE, Access, host_name
from touchstone.dashboard.server import Dashboard, Source, cached
from touchstone.fleet.operations.survey import survey
from touchstone.system.secrets import read_secret
from touchstone.worker.reporting import local_view


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--project", type=Path, metavar="FILE", help=f"show this fleet (default: {options.PROJECT_FILE}, if it is here)"
    )
    parser.add_argument(
        "--host",
        default="127.0.0.1",
        metavar="ADDRESS",
        help=f"where to listen (default: %(default)s); all but loopback need {PASSWORD_VARIABLE}",
    )
    port = options.whole_number(0, 65535)
    parser.add_argument("--port", type=port, default=8765, metavar="PORT", help="0 takes any free one (default: 8765)")
    parser.add_argument(
        "--allow-host",
        type=_name,
        action="append",
        default=[],
        metavar="NAME",
        help="also answer to this name, as behind a proxy; needs the password; may be repeated",
    )


def execute(args: Namespace) -> int:
    source = cached(_source(args.project, args.config))
    access = Access(read_secret(PASSWORD_VARIABLE), frozenset(args.allow_host))
    with Dashboard(source, access, args.host, args.port) as dashboard:
        source()  # A faulty configuration is reported here, rather than in the browser.
        output.say(f"The dashboard is at {dashboard.link} (Ctrl-C stops it)")
        if not access.password:
            output.say(f"The link is secret, and new at each start. For a lasting password, set {PASSWORD_VARIABLE}.")
        dashboard.serve_forever()
    return 0


def _source(project: Path | None, config: Path | None) -> Source:
    if project and config:
        raise UsageError("bad-arguments", "give --project for a fleet or --config for a repository, not both")
    if project or (not config and options.PROJECT_FILE.exists()):
        return lambda: survey(project or options.PROJECT_FILE)
    return lambda: [local_view(open_repository(config))]


def _name(text: str) -> str:
    if name := host_name(text):
        return name
    raise ArgumentTypeError("give one host name with no scheme or path, such as touchstone.example.org")
