"""The texts of the briefs that a loop has had, and the calls and pull requests that came from them."""

import json
from typing import NamedTuple

from touchstone.state.database import Database
from touchstone.state.ledger import Ledger

DRAFTING = "brief-draft"
"""The phase under which the ledger books a call that drafts a brief."""


class BriefCall(NamedTuple):
    run: int
    at: str
    phase: str
    digest: str | None
    tokens: int
    cost_usd: float | None
    finding: str | None
    dry_run: bool


class BriefStore:
    def __init__(self, database: Database, loop: str) -> None:
        self._database, self._ledger, self._loop = database, Ledger(database), loop

    def keep(self, digest: str, text: str) -> None:
        """Stores the text, as git lacks an earlier release's built-in brief, and one that was never committed."""
        if self._ledger.fact(name := f"brief:{self._loop}:{digest}") is None:
            self._ledger.set_fact(name, text)

    def texts(self) -> dict[str, str]:
        """By digest. With a pipeline of several briefs, one text is there under each phase's digest."""
        start = f"brief:{self._loop}:"
        rows = self._database.rows("SELECT name, value FROM facts WHERE instr(name, ?) = 1 ORDER BY rowid", start)
        return {row["name"].removeprefix(start): row["value"] for row in rows}

    def draft(self, question: str) -> str | None:
        """The engine's last answer, if it was asked this `question`."""
        kept: dict[str, str] = json.loads(self._ledger.fact(f"{DRAFTING}:{self._loop}") or "{}")
        return kept.get(question)

    def save_draft(self, question: str, text: str) -> None:
        self._ledger.set_fact(f"{DRAFTING}:{self._loop}", json.dumps({question: text}))

    def calls(self) -> list[BriefCall]:
        """Oldest first. A campaign or a shared rule has a brief of its own, so its calls are left out."""
        rows = self._database.rows(
            "SELECT run, at, phase, brief AS digest, input_tokens + cached_tokens + output_tokens AS tokens, "
            "coalesce(booked_usd, cost_usd) AS cost_usd, finding, dry_run FROM usage u JOIN runs r ON r.id = u.run "
            "WHERE u.loop = ? AND phase != ? AND r.assignment IS NULL ORDER BY u.rowid",
            *(self._loop, DRAFTING),
        )
        return [BriefCall(**row) for row in rows]
