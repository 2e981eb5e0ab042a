"""Which files each loop has audited, a summary of that as of its last run, and what its audits noticed."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass

from touchstone.state.database import Database
from touchstone.state.ledger import Ledger


@dataclass(frozen=True)
class Audited:
    """`next_line` is where a partly read file goes on.

    `unread` counts the audits that were given it and did not read it.
    """

    content: str
    passes_left: int
    at: str
    next_line: int = 1
    unread: int = 0


@dataclass(frozen=True)
class Note:
    text: str
    at: str
    offers_left: int


class CoverageStore:
    def __init__(self, database: Database) -> None:
        self._database, self._ledger = database, Ledger(database)

    def audited(self, loop: str) -> dict[str, Audited]:
        rows = self._database.rows(
            "SELECT path, content, passes_left, at, next_line, unread FROM coverage WHERE loop = ?", loop
        )
        return {row.pop("path"): Audited(**row) for row in rows}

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

    def notes(self, loop: str) -> list[Note]:
        return [Note(**each) for each in json.loads(self._ledger.fact(f"noticed:{loop}") or "[]")]

    def save_notes(self, loop: str, notes: Sequence[Note]) -> None:
        self._ledger.set_fact(f"noticed:{loop}", json.dumps([asdict(note) for note in notes]))

    def last_inputs(self, loop: str) -> str | None:
        """A digest of what the last audit depended on besides its files, such as attachments."""
        return self._ledger.fact(f"attachments:{loop}")

    def save_inputs(self, loop: str, digest: str) -> None:
        self._ledger.set_fact(f"attachments:{loop}", digest)

    def audits_in_vain(self, loop: str) -> tuple[int, str]:
        """How many audits in a row read nothing and proposed nothing, and a digest of the files at the last."""
        count, _, digest = (self._ledger.fact(f"unread:{loop}") or "0").partition(" ")
        return int(count), digest

    def save_audits_in_vain(self, loop: str, count: int, digest: str) -> None:
        self._ledger.set_fact(f"unread:{loop}", f"{count} {digest}")

    def reopen(self, loop: str) -> None:
        """Have the loop audit everything again."""
        self._database.execute("DELETE FROM coverage WHERE loop = ?", loop)
        for fact in ("coverage", "noticed", "unread"):
            self._ledger.drop_fact(f"{fact}:{loop}")

    def take_back_last_audit(self, loop: str) -> None:
        """Makes the last audit's files pending again, so that a finding which was lost can be found again."""
        latest = "SELECT max(at) FROM coverage WHERE loop = ?1"
        self._database.execute(f"DELETE FROM coverage WHERE loop = ?1 AND at = ({latest})", loop)
        self._ledger.drop_fact(f"attachments:{loop}")
        if summary := self.summary(loop):
            done = sum(not each.passes_left for each in self.audited(loop).values())
            self.save_summary(loop, int(summary["files"]), min(int(summary["audited"]), done), None)
