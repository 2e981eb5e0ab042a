"""The hub's database as the dashboard's source."""

import time
from dataclasses import dataclass

from touchstone.core.hub.messages import Change
from touchstone.core.hub.snapshot import Snapshot
from touchstone.core.reporting.change import ChangeDetail
from touchstone.core.reporting.overview import Overview
from touchstone.fleet.operations.hub_views import dashboard_query, overview_of
from touchstone.hub.reports import FleetRecords
from touchstone.hub.settings import HubSettings
from touchstone.state.hub.database import open_hub_database
from touchstone.state.hub.reports import Reports


@dataclass(frozen=True)
class HubSource:
    """Each call opens its own connection, so that it can run in any thread."""

    settings: HubSettings

    def overview(self, member: str | None = None) -> Overview:
        with open_hub_database(self.settings.database) as database:
            text = "".join(FleetRecords(database, self.settings).snapshot(dashboard_query(member), time.time()))
        return overview_of(Snapshot.model_validate_json(text), member)

    def change(self, member: str, finding: str) -> ChangeDetail | None:
        with open_hub_database(self.settings.database) as database:
            found = Reports(database).changes_as_json(finding, member)
        details = (Change.model_validate_json(text).detail for _, text in found)
        return next((detail for detail in details if detail.id == finding), None)
