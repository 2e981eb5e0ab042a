"""Reads a loop's evidence out of the ledger, and records the terms that it works under."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass

from touchstone.config.files import read_brief, review_brief_path
from touchstone.config.loop import Loop
from touchstone.config.phases.loader import load_pipeline
from touchstone.core.autonomy.decide import Evidence, Harm, Ladder, Terms, Verdict, decide
from touchstone.core.events import BrokeDefaultBranch, Reverted, TermsChanged
from touchstone.core.outcomes import OPEN_STATES
from touchstone.core.reporting.report import FindingSummary
from touchstone.state.database import Database
from touchstone.state.ledger import Ledger

_NO_VERDICTS_IN_SHADOW = "no-verdicts-in-shadow"
_HARMS = {Reverted.name: "{} was reverted", BrokeDefaultBranch.name: "the default branch failed its checks after {}"}
_EVENTS = f"""
    SELECT e.kind, e.finding, e.data, f.number FROM events e LEFT JOIN findings f ON f.id = e.finding
    WHERE e.loop = ? AND f.assignment IS NULL
        AND e.kind IN ('finding', 'decision', '{TermsChanged.name}', '{Reverted.name}', '{BrokeDefaultBranch.name}')
    ORDER BY e.id
"""
# Dry runs and imports do not count: people publish only the good ones, which would raise the acceptance rate.
_MADE_HERE = """
    SELECT DISTINCT finding FROM runs r WHERE loop = ? AND finding IS NOT NULL AND NOT dry_run
        AND EXISTS (SELECT 1 FROM usage WHERE run = r.id)
"""
# A `merging:` fact exists while the result of our own request to merge is unknown.
_MERGED_BY_US = """
    SELECT finding FROM events WHERE loop = ? AND kind = 'decision' AND json_extract(data, '$.decision') = 'merge'
    UNION SELECT substr(name, 9) FROM facts WHERE name LIKE 'merging:%'
"""
# A pull request that this state opened was first recorded as proposed, with no address.
_FIRST_HEARD_OF = """
    SELECT json_extract(data, '$.url') AS url FROM events WHERE loop = ? AND kind = 'finding'
        AND json_extract(data, '$.state') NOT IN ('failed', 'paused') ORDER BY id LIMIT 1
"""
_AWAITING_VERDICT = """
    SELECT * FROM findings f WHERE loop = ? AND state = 'shadowed' AND assignment IS NULL AND NOT EXISTS (
        SELECT 1 FROM events WHERE finding = f.id AND json_extract(data, '$.decision') = 'accept'
    ) ORDER BY rowid DESC LIMIT 20
"""


@dataclass(frozen=True)
class AutonomyStore:
    database: Database

    def ladder(self, loop: Loop) -> Ladder:
        """For a loop that sets `autonomy`. Its current terms count even before a wake has recorded them."""
        is_lost = any(row["url"] for row in self.database.rows(_FIRST_HEARD_OF, loop.name))
        has_shadow = Ledger(self.database).fact(_NO_VERDICTS_IN_SHADOW) is None
        evidence = [*self._evidence(loop.name, {}), terms_of(loop)]
        return decide(evidence, is_history_lost=is_lost, floor="shadow" if has_shadow else "draft")

    def is_by_present_author(self, loop: Loop, finding: str) -> bool:
        authors: dict[str, str | None] = {}
        list(self._evidence(loop.name, authors))
        return authors.get(finding) == _author_of(loop)

    def note_terms(self, loop: Loop) -> None:
        """Call it before the loop makes a change, so that the change counts for the model and brief that made it."""
        rows = self.database.rows(
            "SELECT data FROM events WHERE loop = ? AND kind = ? ORDER BY id DESC LIMIT 1", loop.name, TermsChanged.name
        )
        terms = terms_of(loop)
        if not rows or Terms(**json.loads(rows[0]["data"])) != terms:
            Ledger(self.database).append(TermsChanged(loop.name, None, *terms))

    def note_no_verdicts_in_shadow(self) -> None:
        """Keeps loops at draft or above.

        Where nobody can read a kept change, a loop in shadow could never earn a level.
        """
        Ledger(self.database).set_fact(_NO_VERDICTS_IN_SHADOW, "yes")

    def note_restored(self) -> None:
        """Touchstone may have merged the open changes since the backup, so no such merge is a person's verdict."""
        ledger = Ledger(self.database)
        for finding in ledger.findings(*OPEN_STATES):
            if finding.mergeable_commit:
                ledger.set_fact(f"merging:{finding.id}", finding.mergeable_commit)

    def awaiting_verdict(self, loop: Loop) -> list[FindingSummary]:
        """The latest changes that today's model and brief kept in shadow, and that nobody has judged; newest first."""
        authors: dict[str, str | None] = {}
        if rows := self.database.rows(_AWAITING_VERDICT, loop.name):
            list(self._evidence(loop.name, authors))
        present = _author_of(loop) if rows else None
        return [FindingSummary(**row) for row in rows if authors.get(row["id"]) == present]

    def _evidence(self, loop: str, authors: dict[str, str | None]) -> Iterator[Evidence]:
        """Fills in each change's author. One from before the first terms has none, and so gets no verdict."""
        made_here, merged_by_us = (
            {row["finding"] for row in self.database.rows(query, loop)} for query in (_MADE_HERE, _MERGED_BY_US)
        )
        author: str | None = None
        states: dict[str, str] = {}
        may_harm: set[str] = set()
        for row in self.database.rows(_EVENTS, loop):
            kind, change, data = row["kind"], row["finding"], json.loads(row["data"])
            if kind == TermsChanged.name:
                author = data["author"]
                yield Terms(**data)
                continue
            made_by = authors.setdefault(change, author if change in made_here else None)
            # A finding is also saved when it is pinned or forgotten, which is no new verdict.
            state = data.get("state") if data.get("state") != states.get(change) else None
            if state:
                states[change] = state
            if state == "merged" and author:
                may_harm.add(change)
            if kind in _HARMS and change in may_harm:
                may_harm.remove(change)
                yield Harm(change, made_by, _HARMS[kind].format(f"#{row['number']} ({change})"))
            elif made_by and (data.get("decision") == "accept" or (state == "merged" and change not in merged_by_us)):
                yield Verdict(change, made_by, accepted=True)
            elif made_by and state in ("closed", "reaped") and data.get("memory") != "forgotten":
                yield Verdict(change, made_by, accepted=False)


def terms_of(loop: Loop) -> Terms:
    settings = loop.settings
    assert settings.autonomy
    return Terms(_author_of(loop), settings.autonomy.start, settings.highest_level)


def _author_of(loop: Loop) -> str:
    settings, files = loop.settings, loop.config.files
    graph, review = load_pipeline(files, settings.pipeline), review_brief_path(settings.brief)
    briefs = (read_brief(files, settings.brief), review and files.read(review))
    # An editor's byte order mark or line endings do not make a new brief.
    words = [(brief or b"").decode("utf-8-sig", errors="replace").split() for brief in briefs]
    engines = [(each.name, each.model, each.argv, each.review_argv) for each in map(loop.engine_for, graph.file.phases)]
    parts = [words, settings.context, graph.digest, engines]
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:12]
