"""Tells people once of each repair and new level, and daily of what waits. A message is kept until it arrives."""

import logging
from dataclasses import dataclass
from datetime import UTC, datetime

from touchstone.core.hub.fleet import HUB
from touchstone.fleet.operations.hub_views import silence_repair
from touchstone.hub import notices
from touchstone.hub.reports import FleetRecords
from touchstone.hub.settings import HubSettings
from touchstone.hub.source import HubSource
from touchstone.notifiers import apprise
from touchstone.state.database import Database
from touchstone.state.hub.alerts import Alerts
from touchstone.state.hub.levels import Levels
from touchstone.state.hub.members import Members
from touchstone.state.ledger import Ledger

log = logging.getLogger(__name__)
DIGEST_HOUR = 8
# A cause that reaches a hundred members over one round of wakes makes two messages.
_QUIET_SECONDS = 900
_GAP_SECONDS = 60
_KEPT_SECONDS = 3 * 24 * 3600
_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 15, 3600


@dataclass(frozen=True)
class Notifications:
    database: Database
    settings: HubSettings

    def tick(self, now: float) -> None:
        addresses = {apprise.digest_of(address): address for address in self.settings.addresses}
        alerts = Alerts(self.database)
        with self.database.transaction():
            self._note_repairs(now)
            alerts.discard(addresses, now - _KEPT_SECONDS)
            if addresses:
                self._post_repairs(list(addresses), now)
            self._post_levels(list(addresses), now)
        if addresses:
            self._post_digest(list(addresses), now)
        for letter in alerts.due(now):
            if apprise.send(addresses[letter.address], letter.title, letter.body):
                alerts.note_delivery(letter)
                continue
            wait = min(_FIRST_RETRY_SECONDS * 2**letter.tries, _LONGEST_RETRY_SECONDS)
            alerts.note_failure(letter, now + wait)
            name = apprise.describe_address(list(addresses).index(letter.address) + 1, addresses[letter.address])
            log.warning("a notification did not reach %s; it is tried again in %d s", name, wait)

    def _note_repairs(self, now: float) -> None:
        """Records the repairs that no member reports: the hub's own, and those of silent members."""
        alerts = Alerts(self.database)
        alerts.set_repairs(HUB, list(FleetRecords(self.database, self.settings).own_repairs(now)))
        alerts.set_silent(
            {
                name: silence_repair(name, platform, datetime.fromtimestamp(heard_at, UTC) if heard_at else None)
                for name, platform, heard_at in Members(self.database).silent(now)
            }
        )

    def _post_repairs(self, addresses: list[str], now: float) -> None:
        facts, alerts = Ledger(self.database), Alerts(self.database)
        if abs(now - float(facts.fact("alerted-at") or 0)) < _GAP_SECONDS:
            return
        if untold := alerts.take_untold(now, _QUIET_SECONDS):
            alerts.post(addresses, *notices.of_alerts(self.settings.name, untold), now)
            facts.set_fact("alerted-at", str(now))

    def _post_levels(self, addresses: list[str], now: float) -> None:
        facts = Ledger(self.database)
        if abs(now - float(facts.fact("levels-told-at") or 0)) < _GAP_SECONDS:
            return
        if untold := Levels(self.database).take_untold():
            Alerts(self.database).post(addresses, *notices.of_levels(self.settings.name, untold), now)
            facts.set_fact("levels-told-at", str(now))

    def _post_digest(self, addresses: list[str], now: float) -> None:
        facts, local = Ledger(self.database), datetime.fromtimestamp(now, self.settings.timezone)
        if local.hour < DIGEST_HOUR or facts.fact("digest-day") == str(local.date()):
            return
        notice = notices.digest(self.settings.name, HubSource(self.settings).overview())
        with self.database.transaction():
            facts.set_fact("digest-day", str(local.date()))
            if notice:
                Alerts(self.database).post(addresses, *notice, now)
