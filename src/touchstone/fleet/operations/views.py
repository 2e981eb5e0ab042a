"""Reads a fleet from its hub. Under Compose, Docker adds what a member that is down or cut off cannot report."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import TypeAdapter

from touchstone.core.container import hub_url
from touchstone.core.errors import TouchstoneError
from touchstone.core.hub.campaigns import SpreadQuery
from touchstone.core.hub.fleet import HUB
from touchstone.core.hub.messages import Change
from touchstone.core.hub.snapshot import ChangeQuery, Snapshot, SnapshotQuery
from touchstone.core.lazy import LazyModule
from touchstone.core.reporting.change import ChangeDetail
from touchstone.core.reporting.overview import Overview
from touchstone.core.reporting.report import MemberView
from touchstone.core.reporting.spread import Spread
from touchstone.fleet import hub_key
from touchstone.fleet.names import COMPOSE_FILE, hub_object_name
from touchstone.fleet.operations import campaigns
from touchstone.fleet.operations.hub_access import AtAddress, HubAccess, ask_hub, in_cluster
from touchstone.fleet.operations.hub_views import NOT_ENROLLED, dashboard_query, overview_of
from touchstone.fleet.operations.roster import chosen
from touchstone.fleet.project.outline import Outline, read_outline

if TYPE_CHECKING:
    from touchstone.fleet.operations import survey
else:
    survey = LazyModule("touchstone.fleet.operations.survey")

_CHANGES = TypeAdapter(list[tuple[str, Change]])


@dataclass(frozen=True)
class Connection:
    """`containers` is set for a fleet under Compose. Only such a fleet can lack a `hub`, as when it is stopped."""

    outline: Outline
    hub: HubAccess | None
    containers: "survey.Containers | None" = None

    def overview(self, patterns: Sequence[str], query: SnapshotQuery) -> Overview:
        """A member that cannot be read gets a view that says why."""
        slugs = chosen(self.outline.slugs, patterns, self.outline.path)
        query = query.model_copy(update={"member": slugs[0] if len(slugs) == 1 else None})
        try:
            found = overview_of(_snapshot(self.hub, query)) if self.hub else None
        except TouchstoneError as error:
            if self.containers is None:
                raise
            found, own = None, [MemberView(name=HUB, health="unknown", problems=(str(error),))]
        else:
            own = [view for view in found.members if view.name == HUB] if found else []
        known = {view.name.lower(): view for view in found.members} if found else {}
        if self.containers:
            views = self.containers.views(slugs, known, whole_fleet=not patterns)
        else:
            views = [
                known.get(s.lower()) or MemberView(name=s, health="unknown", problems=(NOT_ENROLLED,)) for s in slugs
            ]
        views += [] if patterns else own
        return replace(found, members=views) if found else Overview.of_whole_reports(views)

    def changes(self, finding: str, member: str | None) -> list[tuple[str, Change]]:
        """Up to two changes whose ids start with `finding`, each with its member."""
        query = ChangeQuery(finding=finding, member=member)
        return ask_hub(self.hub, "/operator/change", query, _CHANGES.validate_json) if self.hub else []


def _snapshot(hub: HubAccess, query: SnapshotQuery) -> Snapshot:
    return ask_hub(hub, "/operator/snapshot", query, Snapshot.model_validate_json)


@contextmanager
def connect(project_file: Path) -> Iterator[Connection]:
    """Finds the hub in the order of docs/hub.md."""
    outline, folder = read_outline(project_file), project_file.parent
    url, is_in_cluster = hub_url() or outline.hub.url, (folder / hub_key.KUBERNETES_FILE).exists()
    addressed = AtAddress(url, hub_key.key_for(folder)) if url else None
    if addressed and not (folder / COMPOSE_FILE).exists():
        yield Connection(outline, addressed)
        return
    with ExitStack() as stack:
        containers = stack.enter_context(survey.containers_of(outline))
        if (addressed or is_in_cluster) and not containers.has_fleet:
            yield Connection(outline, addressed or in_cluster(hub_object_name(outline.name)))
        else:
            yield Connection(outline, containers.hub or addressed, containers)


class FleetViews:
    """The dashboard's source for a fleet."""

    def __init__(self, project_file: Path) -> None:
        self._project_file = project_file

    def overview(self, member: str | None = None) -> Overview:
        with connect(self._project_file) as fleet:
            if member in fleet.outline.slugs:
                return fleet.overview([member], dashboard_query(member))
            whole = fleet.overview([], dashboard_query(None))
        return replace(whole, members=[view for view in whole.members if member in (None, view.name)])

    def change(self, member: str, finding: str) -> ChangeDetail | None:
        with connect(self._project_file) as fleet:
            found = fleet.changes(finding[:300], member) if member in fleet.outline.slugs else []
        return next((change.detail for _, change in found if change.detail.id == finding), None)

    def assignment(self, id: str) -> Spread:
        with connect(self._project_file) as fleet:
            return campaigns.read_spread(fleet.hub, SpreadQuery(id=id)) if fleet.hub else Spread()
