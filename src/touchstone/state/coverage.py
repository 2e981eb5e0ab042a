"""Which files each loop has audited, and a summary of that as of its last run."""

import json
from dataclasses import asdict, dataclass

from touchstone.state.database import Database
from touchstone.state.ledger import Ledger


@dataclass(frozen=True)
class Audited:
    content: str
    passes_left: int
    at: str


class CoverageStore:
    def __init__(self, database: Database) -> None:
        self._database, self._ledger = database, Ledger(database)

    def audited(self, loop: str) -> dict[str, Audited]:
        rows = self._database.rows("SELECT * FROM coverage WHERE loop = ?", loop)
        return {row["path"]: Audited(row["content"], row["passes_left"], row["at"]) for row in rows}

    def save(self, loop: str, path: str, audited: Audited) -> None:
        self._database.put("coverage", loop=loop, path=path, **asdict(audited))

    def summary(self, loop: str) -> dict[str, str]:
        return dict(json.loads(self._ledger.fact(f"coverage:{loop}") or "{}"))

    def save_summary(self, loop: str, files: int, audited: int, covered: str | None) -> None:
        """`covered` identifies a commit at which nothing was left to audit."""
        self._ledger.set_fact(f"coverage:{loop}", json.dumps({"files": files, "audited": audited, "covered": covered}))

    def figures(self, loop: str) -> dict[str, str] | None:
        """How many files there were, and how many of them needed no more auditing."""
        return {key: value for key, value in self.summary(loop).items() if key != "covered"} or None

    def reopen(self, loop: str) -> None:
        """Have the loop audit everything again."""
        self._database.execute("DELETE FROM coverage WHERE loop = ?", loop)
        self._ledger.drop_fact(f"coverage:{loop}")

    def take_back_last_audit(self, loop: str) -> None:
        """Its files are pending again, so that a finding lost through no fault of its own is found again."""
        latest = "SELECT max(at) FROM coverage WHERE loop = ?1"
        self._database.execute(f"DELETE FROM coverage WHERE loop = ?1 AND at = ({latest})", loop)
        if summary := self.summary(loop):
            done = sum(not each.passes_left for each in self.audited(loop).values())
            self.save_summary(loop, int(summary["files"]), min(int(summary["audited"]), done), None)
