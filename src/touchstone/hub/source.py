"""The hub's database as the dashboard's source."""

import time
from dataclasses import dataclass

from touchstone.core.hub.campaigns import SpreadQuery
from touchstone.core.hub.messages import Change
from touchstone.core.hub.snapshot import MemberRecord
from touchstone.core.reporting.change import ChangeDetail
from touchstone.core.reporting.overview import Overview
from touchstone.core.reporting.spread import Spread
from touchstone.fleet.operations.hub_views import dashboard_query, overview_of
from touchstone.hub.reports import FleetRecords
from touchstone.hub.settings import HubSettings
from touchstone.hub.spread import read_spread
from touchstone.state.hub.database import open_hub_database
from touchstone.state.hub.reports import Reports


@dataclass(frozen=True)
class HubSource:
    """Each call opens its own connection, so that it can run in any thread."""

    settings: HubSettings

    def overview(self, member: str | None = None) -> Overview:
        query, now = dashboard_query(member), time.time()
        with open_hub_database(self.settings.database) as database:
            records = FleetRecords(database, self.settings)
            members = map(_compact, map(MemberRecord.model_validate_json, records.members_as_json(query, now)))
            return overview_of(records.without_members(query, now), member, members)

    def change(self, member: str, finding: str) -> ChangeDetail | None:
        with open_hub_database(self.settings.database) as database:
            found = Reports(database).changes_as_json(finding, member)
        details = (Change.model_validate_json(text).detail for _, text in found)
        return next((detail for detail in details if detail.id == finding), None)

    def assignment(self, id: str) -> Spread:
        with open_hub_database(self.settings.database) as database:
            return read_spread(database, SpreadQuery(id=id))


def _compact(record: MemberRecord) -> MemberRecord:
    """Each model's set of its given fields takes more memory than their values, and the page does not read it."""
    if report := record.report:
        last_runs = filter(None, (loop.last_run for loop in report.loops))
        for part in (report, *report.loops, *last_runs, *report.runs, *report.findings, *report.tallies):
            part.model_fields_set.clear()
    return record
