"""What the hub and the fleet's views need of a project file. A member's broken setting does not matter to them."""

from dataclasses import dataclass
from pathlib import Path

from touchstone.config.checks.faults import settle
from touchstone.config.checks.typecheck import typecheck
from touchstone.config.toml.document import Data, table
from touchstone.core.errors import ConfigError, Problem
from touchstone.core.hub.fleet import FleetLimits
from touchstone.fleet.project.places import read_document
from touchstone.fleet.project.schema import FleetTables, HubEntry, ProjectFile


@dataclass(frozen=True)
class Outline:
    """`slugs` are sorted."""

    path: Path
    name: str
    compose_project: str | None
    slugs: list[str]
    limits: FleetLimits
    hub: HubEntry
    timezone: str

    @classmethod
    def of(cls, path: Path, data: Data) -> "Outline":
        """`data` has been checked."""
        tables = FleetTables.model_validate(_own_tables(data))
        timezone = table(data.get("defaults")).get("timezone", "UTC")
        slugs, limits = sorted(table(data.get("member"))), FleetLimits(**tables.budget.model_dump())
        return cls(path, str(data.get("name")), data.get("compose_project"), slugs, limits, tables.hub, str(timezone))


def read_outline(path: Path) -> Outline:
    document = read_document(path, "--project")
    if not table(document.data.get("member")):
        message = "it names no member; add one with `touchstone fleet add`, or name another file with --project"
        raise ConfigError([Problem("no-members", message, path=str(path))])
    # An unknown key may be a misspelt limit.
    unknown = {name: value for name, value in document.data.items() if name not in ProjectFile.model_fields}
    settle([fault.within(document) for fault in typecheck(FleetTables, _own_tables(document.data) | unknown)[1]], {})
    return Outline.of(path, document.data)


def _own_tables(data: Data) -> Data:
    return {name: data[name] for name in FleetTables.model_fields if name in data}
