"""Keeps each loop's coverage of the repository, and chooses where its next audit starts."""

import hashlib
import json
import os
from dataclasses import asdict

from touchstone.config.briefs import read_brief
from touchstone.config.loop import Loop
from touchstone.core.paths import is_under
from touchstone.core.run_state import Attachments, Focus
from touchstone.pipeline.analyze import focus as coverage
from touchstone.state.database import Database
from touchstone.state.ledger import Ledger
from touchstone.system import clock
from touchstone.system.mirror import Mirror


class Coverage:
    def __init__(self, database: Database, loop: Loop) -> None:
        self._database, self._ledger, self._loop = database, Ledger(database), loop
        settings, engine = loop.settings, loop.engine
        asked = (settings.context, settings.shadow, engine.name, engine.model, engine.argv, sorted(loop.targets))
        brief = read_brief(loop.config.files, settings.brief)
        # Another brief or another engine may see what the last one did not.
        self._recipe = _digest(brief, asked, settings.confine_to, settings.require_change_under)

    def choose(self, mirror: Mirror, base: str) -> Focus:
        folders = [os.path.normpath(target.path) for target in self._loop.targets.values()]
        files = {
            os.fsencode(path).decode(errors="replace"): f"{entry.split()[1][:16]}{self._recipe}"
            for path, entry in mirror.files(base).items()
            if coverage.is_worth_auditing(path) and any(is_under(path, folder) for folder in folders)
        }
        audited = self._audited()
        ordered = coverage.choose_focus(files, audited, mirror.recently_changed(base))
        # A command is not steered by its prompt, so one run of it covers everything.
        chosen = ordered if self._loop.engine.name == "command" else ordered[: coverage.FOCUS_FILES]
        return Focus(
            files={path: files[path] for path in chosen},
            total=len(files),
            pending=len(coverage.pending(files, audited)),
        )

    def has_seen(self, attachments: Attachments) -> bool:
        return not attachments or self._ledger.fact(f"attachments:{self._loop.name}") == _digest(attachments)

    def note_audit(self, focus: Focus, attachments: Attachments, *, found_something: bool) -> None:
        audited, now, done = self._audited(), clock.now().isoformat(), 0
        for path, content in focus.files.items():
            after = coverage.after_audit(content, audited.get(path), now, found_something=found_something)
            self._database.put("coverage", loop=self._loop.name, path=path, **asdict(after))
            done += not after.passes_left
        self._ledger.set_fact(f"attachments:{self._loop.name}", _digest(attachments))
        self.note_standing(focus.total, max(focus.pending - done, 0))

    def note_standing(self, total: int, pending: int, base: str | None = None) -> None:
        """With `base`, nothing is pending at that commit."""
        standing = {"files": total, "audited": total - pending, "covered": base and f"{base} {self._recipe}"}
        self._ledger.set_fact(_standing(self._loop.name), json.dumps(standing))

    def covered_commit(self) -> str | None:
        commit, _, recipe = (_stored(self._ledger, self._loop.name).get("covered") or "").partition(" ")
        return commit if recipe == self._recipe and not self._loop.settings.attachment else None

    def _audited(self) -> dict[str, coverage.Audited]:
        rows = self._database.rows("SELECT * FROM coverage WHERE loop = ?", self._loop.name)
        return {row["path"]: coverage.Audited(row["content"], row["passes_left"], row["at"]) for row in rows}


def coverage_of(ledger: Ledger, loop: str) -> dict[str, str] | None:
    """How many files there were at the last run, and how many of them needed no more auditing."""
    return {key: value for key, value in _stored(ledger, loop).items() if key != "covered"} or None


def reopen(database: Database, loop: str) -> None:
    """Have the loop audit everything again."""
    database.execute("DELETE FROM coverage WHERE loop = ?", loop)
    database.execute("DELETE FROM facts WHERE name = ?", _standing(loop))


def take_back_last_audit(database: Database, loop: str) -> None:
    """Its files are pending again, so that a finding lost through no fault of its own is found again."""
    database.execute(
        "DELETE FROM coverage WHERE loop = ?1 AND at = (SELECT max(at) FROM coverage WHERE loop = ?1)", loop
    )
    ledger = Ledger(database)
    if standing := _stored(ledger, loop):
        (done,) = database.rows("SELECT count(*) AS files FROM coverage WHERE loop = ? AND NOT passes_left", loop)
        audited = min(int(standing["audited"]), done["files"])
        ledger.set_fact(_standing(loop), json.dumps({**standing, "audited": audited, "covered": None}))


def _standing(loop: str) -> str:
    return f"coverage:{loop}"


def _stored(ledger: Ledger, loop: str) -> dict[str, str]:
    return dict(json.loads(ledger.fact(_standing(loop)) or "{}"))


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:8]
