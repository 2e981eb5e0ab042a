"""What has happened: runs, findings and usage, with an append-only event for every change."""

import json
from dataclasses import asdict, dataclass, fields, replace
from datetime import UTC, datetime
from typing import Any

from touchstone.core.errors import UsageError
from touchstone.core.events import Event, FindingChanged, RunEnded
from touchstone.core.job import IssueLead
from touchstone.core.outcomes import FindingRecord, FindingState, Outcome, RunResult
from touchstone.core.usage import Usage
from touchstone.state.database import Database
from touchstone.system import clock
from touchstone.system.secrets import safe_to_show


@dataclass(frozen=True)
class RunRecord:
    loop: str
    outcome: Outcome
    reason: str
    detail: str
    finding: str | None
    finished_at: str


@dataclass(frozen=True)
class Call:
    """One start of an engine. `brief` is the digest of its brief."""

    phase: str
    engine: str
    model: str | None
    brief: str | None
    reservation: str | None = None
    """Its id at the fleet's hub."""


@dataclass(frozen=True)
class Entry:
    """An event as it is read back."""

    at: str
    kind: str
    data: dict[str, object]


_FINDING_COLUMNS = ", ".join(field.name for field in fields(FindingRecord)).replace(
    "mergeable_", "cleared AS mergeable_"
)
_MERGE_RECORD = 20
_LISTED = "pull-requests-listed"
_RUN_COLUMNS = ", ".join(field.name for field in fields(RunRecord))


class Ledger:
    def __init__(self, database: Database) -> None:
        self._database = database

    def append(self, event: Event) -> None:
        kind, data = event.stored()
        content = safe_to_show(json.dumps(data))
        self._database.put("events", at=_now(), kind=kind, loop=event.loop, finding=event.finding, data=content)

    def fact(self, name: str) -> str | None:
        return next((row["value"] for row in self._database.rows("SELECT value FROM facts WHERE name = ?", name)), None)

    def set_fact(self, name: str, value: str) -> None:
        self._database.put("facts", name=name, value=value)

    def drop_fact(self, name: str) -> None:
        self._database.execute("DELETE FROM facts WHERE name = ?", name)

    def has_listed(self) -> bool:
        """Whether the forge's pull requests have been listed since this database was made or restored."""
        return self.fact(_LISTED) is not None

    def note_listed(self, *, listed: bool = True) -> None:
        if not listed:
            self.drop_fact(_LISTED)
        elif not self.has_listed():
            self.set_fact(_LISTED, "yes")

    def start_run(self, loop: str, *, dry_run: bool) -> int:
        return self._database.put("runs", loop=loop, dry_run=dry_run, started_at=_now())

    def finish_run(self, run: int, result: RunResult, cause: str | None = None) -> None:
        """Record how a run ended. `cause` narrows a reason that has several causes."""
        values = (_now(), result.outcome, result.reason, cause, safe_to_show(result.detail), result.finding, run)
        with self._database.transaction():
            self._database.execute(
                "UPDATE runs SET finished_at = ?, outcome = ?, reason = ?, cause = ?, detail = ?, finding = ? "
                "WHERE id = ?",
                *values,
            )
            self.append(RunEnded(result.loop, result.finding, result.outcome, result.reason, result.detail))

    def has_run(self) -> bool:
        """Whether any run but a dry run has started."""
        return bool(self._database.rows("SELECT 1 FROM runs WHERE NOT dry_run LIMIT 1"))

    def unfinished_runs(self) -> dict[int, str]:
        return {
            row["id"]: row["loop"] for row in self._database.rows("SELECT id, loop FROM runs WHERE outcome IS NULL")
        }

    def last_runs(self, loop: str, count: int) -> list[RunRecord]:
        """The loop's latest finished runs, newest first."""
        rows = self._database.rows(
            f"SELECT {_RUN_COLUMNS} FROM runs WHERE loop = ? AND outcome IS NOT NULL ORDER BY id DESC LIMIT ?",
            *(loop, count),
        )
        return [RunRecord(**row) for row in rows]

    def book_call(self, run: int, loop: str, call: Call, *, tokens: int, dollars: float) -> int:
        """Count a call at its limits until it is settled. Gives the booking's id."""
        nothing = asdict(Usage(cost_usd=None))
        return self._database.put(
            "usage", run=run, at=_now(), loop=loop, **asdict(call), **nothing, booked_tokens=tokens, booked_usd=dollars
        )

    def settle_call(self, booking: int, usage: Usage) -> None:
        self._database.execute(
            "UPDATE usage SET input_tokens = ?, cached_tokens = ?, output_tokens = ?, cost_usd = ?, "
            "booked_tokens = NULL, booked_usd = NULL WHERE rowid = ?",
            *(usage.input_tokens, usage.cached_tokens, usage.output_tokens, usage.cost_usd, booking),
        )

    def cancel_call(self, booking: int) -> None:
        self._database.execute("DELETE FROM usage WHERE rowid = ?", booking)

    def spent_between(self, start: datetime, end: datetime) -> tuple[int, float]:
        """Tokens and dollars, with what is booked and not settled."""
        (row,) = self._database.rows(
            "SELECT total(coalesce(booked_tokens, input_tokens + cached_tokens + output_tokens)) AS tokens, "
            "total(coalesce(booked_usd, cost_usd)) AS dollars FROM usage WHERE at >= ? AND at < ?",
            *(start.astimezone(UTC).isoformat(), end.astimezone(UTC).isoformat()),
        )
        return int(row["tokens"]), row["dollars"]

    def calls_since(self, start: datetime) -> list[dict[str, Any]]:
        """The calls that cost something or were reserved, as the hub counts them."""
        return self._database.rows(
            "SELECT coalesce(reservation, at || ' ' || rowid) AS id, substr(at, 1, 7) AS month, "
            "coalesce(booked_usd, cost_usd, 0) AS usd, booked_usd IS NULL AS settled, "
            "coalesce(booked_tokens, input_tokens + cached_tokens + output_tokens) AS tokens "
            "FROM usage WHERE at >= ? AND (usd OR tokens OR reservation IS NOT NULL) ORDER BY rowid",
            start.astimezone(UTC).isoformat(),
        )

    def merge_record(self, loop: str) -> tuple[int, int]:
        """How many of the loop's latest decided pull requests were merged, and how many declined."""
        rows = self._database.rows(
            "SELECT state FROM findings WHERE loop = ? AND number IS NOT NULL "
            "AND (assignment IS NULL OR memory IS NOT 'forgotten') "  # A campaign that closes its own declines nothing.
            "AND state IN ('merged', 'closed', 'reaped') ORDER BY updated_at DESC LIMIT ?",
            *(loop, _MERGE_RECORD),
        )
        merged = sum(row["state"] == "merged" for row in rows)
        return merged, len(rows) - merged

    def save_finding(self, finding: FindingRecord) -> None:
        if self.finding(finding.id) == finding:
            return
        with self._database.transaction():
            earlier = self._database.rows("SELECT found_at FROM findings WHERE id = ?", finding.id)
            found_at = earlier[0]["found_at"] if earlier else _now()
            self._database.put("findings", **finding.stored(), found_at=found_at, updated_at=_now())
            said = (finding.state, finding.url, finding.waiting_for, finding.rejection, finding.memory)
            self.append(FindingChanged(finding.loop, finding.id, *said))

    def abandon_proposal(self, finding_id: str) -> None:
        """Mark it as failed if it was still to be published."""
        finding = self.finding(finding_id)
        if finding and finding.state == "proposed":
            self.save_finding(replace(finding, state="failed"))

    def allow_again(self, finding_id: str) -> None:
        """Let a change that failed be found and proposed again."""
        finding = self.finding(finding_id)
        if finding and finding.state == "failed":
            self.save_finding(replace(finding, memory="forgotten"))

    def set_aside(self, lead: IssueLead, *, shadow: bool = False) -> None:
        """Keep a lead from being taken until it is labelled again. With `shadow`, only shadow runs skip it."""
        self.set_fact(_lead_fact(lead.number, shadow), lead.labelling)

    def is_set_aside(self, number: int, labelling: str, *, shadow: bool) -> bool:
        return labelling in (self.fact(_lead_fact(number, False)), self.fact(_lead_fact(number, shadow)))

    def finding(self, finding_id: str) -> FindingRecord | None:
        return next(iter(self._findings("WHERE id = ?", finding_id)), None)

    def finding_named(self, name: str) -> FindingRecord:
        """Find one by its id, the start of its id, its branch, or `<loop>-<branch>`."""
        found = self._findings("WHERE instr(id, ?1) = 1 OR ?1 IN (branch, loop || '-' || branch)", name.strip())
        if len(found) != 1:
            cause = "fits several findings" if found else "is not a finding here"
            raise UsageError("unknown-finding", f'"{name}" {cause}; `touchstone status` lists their ids')
        return found[0]

    def events(self, finding: str) -> list[Entry]:
        rows = self._database.rows("SELECT at, kind, data FROM events WHERE finding = ? ORDER BY id", finding)
        return [Entry(row["at"], row["kind"], json.loads(row["data"])) for row in rows]

    def findings(self, *states: FindingState) -> list[FindingRecord]:
        """The findings in any of the states, or all of them; most recently changed first."""
        return self._findings(f"WHERE state IN ({', '.join('?' * len(states))})" if states else "", *states)

    def _findings(self, condition: str, *values: object) -> list[FindingRecord]:
        rows = self._database.rows(f"SELECT {_FINDING_COLUMNS} FROM findings {condition} ORDER BY rowid DESC", *values)
        return [replace(FindingRecord(**row), draft=bool(row["draft"]), faulty=bool(row["faulty"])) for row in rows]


def _now() -> str:
    return clock.now().isoformat()


def _lead_fact(number: int, shadow: bool) -> str:
    return f"issue-{'shadowed' if shadow else 'set-aside'}:{number}"
