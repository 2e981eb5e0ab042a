"""The level of each member's loops, and whether people have been told of it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from touchstone.core.autonomy.levels import Standing
from touchstone.state.database import Database
from touchstone.state.hub.database import LISTED


class LevelChange(NamedTuple):
    member: str
    loop: str
    before: str
    now: Standing


@dataclass(frozen=True)
class Levels:
    database: Database

    def save(self, member: str, standings: Mapping[str, Standing]) -> None:
        """Stores the levels. A loop's first level does not count as a change."""
        statement = f"DELETE FROM levels WHERE member = ? AND loop NOT IN {LISTED}"
        self.database.execute(statement, member, json.dumps(list(standings)))
        self.database.execute_many(
            "INSERT INTO levels VALUES (?1, ?2, ?3, ?3, ?4) ON CONFLICT DO UPDATE SET level = ?3, standing = ?4",
            ((member, loop, each.level, each.model_dump_json()) for loop, each in standings.items()),
        )

    def take_untold(self) -> list[LevelChange]:
        rows = self.database.rows("SELECT * FROM levels WHERE level != told ORDER BY member, loop")
        self.database.execute("UPDATE levels SET told = level WHERE level != told")
        return [
            LevelChange(row["member"], row["loop"], row["told"], Standing.model_validate_json(row["standing"]))
            for row in rows
        ]
