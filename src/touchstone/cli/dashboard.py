"""`touchstone dashboard`"""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from touchstone.app.repository import open_repository
from touchstone.cli import options, output
from touchstone.core.errors import UsageError
from touchstone.core.hub.campaigns import SHOWN_ON_DASHBOARD, SpreadQuery
from touchstone.core.reporting.change import ChangeDetail
from touchstone.core.reporting.overview import Overview, OverviewSource
from touchstone.core.reporting.spread import Spread
from touchstone.dashboard.access import PASSWORD_VARIABLE, Access, host_name
from touchstone.dashboard.server import Dashboard
from touchstone.dashboard.site import Site
from touchstone.demo.folder import HUB_STATE, demo_configurations
from touchstone.fleet.operations.views import FleetViews
from touchstone.hub.settings import DATABASE_FILE
from touchstone.hub.spread import read_spread
from touchstone.state.hub.database import open_hub_database
from touchstone.state.repository import Repository
from touchstone.state.store import open_store
from touchstone.system.secrets import read_secret
from touchstone.worker.changes import change_detail
from touchstone.worker.reporting import local_view


class LocalViews:
    """Reads the state folders of repositories on this machine. None stands for the usual configuration.

    `hub` is the database that the demo's hub leaves behind.
    """

    def __init__(self, configurations: Sequence[Path | None], hub: Path | None = None) -> None:
        self._configurations, self._hub = configurations, hub

    def overview(self, member: str | None = None) -> Overview:
        found = Overview.of_whole_reports([local_view(repository) for repository in self._repositories(member)])
        return found if member else replace(found, spread=self._spread(SpreadQuery(most=SHOWN_ON_DASHBOARD)))

    def assignment(self, id: str) -> Spread:
        return self._spread(SpreadQuery(id=id))

    def change(self, member: str, finding: str) -> ChangeDetail | None:
        for repository in self._repositories(member):
            with open_store(repository, create=False) as store:
                return change_detail(store, finding)
        return None

    def _spread(self, query: SpreadQuery) -> Spread:
        if not (self._hub and self._hub.is_file()):
            return Spread()
        with open_hub_database(self._hub) as database:
            return read_spread(database, query)

    def _repositories(self, member: str | None) -> list[Repository]:
        return [each for each in map(open_repository, self._configurations) if member in (None, each.name)]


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
    access = Access(read_secret(PASSWORD_VARIABLE), frozenset(args.allow_host))
    site = Site(_source(args.project, args.config), access)
    with Dashboard(site, args.host, args.port) as dashboard:
        site.overview()  # A faulty configuration is reported here, rather than in the browser.
        output.say(f"The dashboard is at {dashboard.link} (Ctrl-C stops it)")
        if not access.password:
            output.say(f"The link is secret, and new at each start. For a lasting password, set {PASSWORD_VARIABLE}.")
        dashboard.serve_forever()
    return 0


def _source(project: Path | None, config: Path | None) -> OverviewSource:
    if project and config:
        raise UsageError("bad-arguments", "give --project for a fleet or --config for a repository, not both")
    if project or (not config and options.PROJECT_FILE.exists()):
        file = project or options.PROJECT_FILE
        demo = demo_configurations(file.parent)
        return LocalViews(demo, file.parent / HUB_STATE / DATABASE_FILE) if demo else FleetViews(file)
    return LocalViews([config])


def _name(text: str) -> str:
    if name := host_name(text):
        return name
    raise ArgumentTypeError("give one host name with no scheme or path, such as touchstone.example.org")
