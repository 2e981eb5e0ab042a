"""What a hub is started with."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from zoneinfo import ZoneInfo

from touchstone.core.hub.fleet import FleetLimits

DATABASE_FILE = "hub.sqlite"


@dataclass(frozen=True)
class HubSettings:
    name: str
    members: Sequence[str]
    limits: FleetLimits
    state: Path
    key: str = field(repr=False)
    timezone: ZoneInfo = field(default_factory=lambda: ZoneInfo("UTC"))
    addresses: Sequence[str] = field(default=(), repr=False)
    """Apprise's addresses, which hold secrets."""
    password: str | None = field(default=None, repr=False)
    """The dashboard's password."""

    @property
    def database(self) -> Path:
        return self.state / DATABASE_FILE
