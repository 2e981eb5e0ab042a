"""Keeps each loop's coverage of the repository, and chooses where its next audit starts."""

import hashlib
import os
import re
from collections.abc import Mapping, Sequence

from touchstone.config.files import read_brief
from touchstone.config.loop import Loop
from touchstone.core.job import Job
from touchstone.core.paths import is_under
from touchstone.core.run_state import Focus, Section, Stopped, no_change
from touchstone.state.coverage import Audited
from touchstone.state.store import Store
from touchstone.system import clock
from touchstone.system.mirror import Mirror

FOCUS_FILES = 40
# An audit that finds something may have left more behind, so its files get this many in all.
PASSES = 3
_NOT_WORTH_AUDITING = re.compile(
    r"\.(lockb?|min\.js|min\.css|map|snap|png|jpe?g|gif|webp|svg|ico|pdf|woff2?|[ot]tf|eot|mp[34]|wav|[pm]o)$"
    r"|\.(zip|t?gz|whl|jar|dll|so|exe|bin|csv)$|-lock\.(json|yaml)$|(^|/)(node_modules|vendor|third_party|\.touchstone)/"
    r"|(^|/)(go\.sum|touchstone\.toml|(LICENSE|CHANGELOG)(\.(md|rst|txt))?)$"
)


class Coverage:
    def __init__(self, store: Store, loop: Loop) -> None:
        self._files, self._ledger, self._loop = store.coverage, store.ledger, loop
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
            if is_worth_auditing(path) and any(is_under(path, folder) for folder in folders)
        }
        audited = self._files.audited(self._loop.name)
        ordered = choose_focus(files, audited, mirror.recently_changed(base))
        chosen = ordered if not self._loop.engine.spec.follows_prompt else ordered[:FOCUS_FILES]
        return Focus(
            files={path: files[path] for path in chosen},
            total=len(files),
            pending=len(pending(files, audited)),
        )

    def has_seen(self, context: Sequence[Section]) -> bool:
        return not context or self._ledger.fact(f"attachments:{self._loop.name}") == _digest_of(context)

    def note_audit(self, focus: Focus, context: Sequence[Section], *, found_something: bool) -> None:
        audited, now, done = self._files.audited(self._loop.name), clock.now().isoformat(), 0
        for path, content in focus.files.items():
            after = after_audit(content, audited.get(path), now, found_something=found_something)
            self._files.save(self._loop.name, path, after)
            done += not after.passes_left
        self._ledger.set_fact(f"attachments:{self._loop.name}", _digest_of(context))
        self.note_summary(focus.total, max(focus.pending - done, 0))

    def note_summary(self, total: int, pending: int, base: str | None = None) -> None:
        """Save the figures that `status` shows. Give `base` only if nothing is left to audit at that commit."""
        self._files.save_summary(self._loop.name, total, total - pending, base and f"{base} {self._recipe}")

    def covered_commit(self) -> str | None:
        commit, _, recipe = (self._files.summary(self._loop.name).get("covered") or "").partition(" ")
        return commit if recipe == self._recipe and not self._loop.settings.attachment else None


def _digest_of(context: Sequence[Section]) -> str:
    return _digest([tuple(section) for section in context])


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:8]


def is_worth_auditing(path: str) -> bool:
    return not _NOT_WORTH_AUDITING.search(path)


def pending(files: Mapping[str, str], audited: Mapping[str, Audited]) -> list[str]:
    """The files that still need an audit. `files` has each content's id, so a changed file needs one again."""
    return [path for path in files if _passes_left(files[path], audited.get(path))]


def choose_focus(files: Mapping[str, str], audited: Mapping[str, Audited], recent: Sequence[str]) -> list[str]:
    """Order the files to audit: unread ones, led by the most recently changed, then those audited longest ago."""
    recency = {path: place for place, path in enumerate(dict.fromkeys(recent))}

    def urgency(path: str) -> tuple[str, int, str]:
        seen = audited.get(path)
        return seen.at if seen and seen.content == files[path] else "", recency.get(path, len(recency)), path

    return sorted(pending(files, audited) or files, key=urgency)


def after_audit(content: str, before: Audited | None, at: str, *, found_something: bool) -> Audited:
    return Audited(content, max(_passes_left(content, before) - 1, 0) if found_something else 0, at)


def _passes_left(content: str, seen: Audited | None) -> int:
    return seen.passes_left if seen and seen.content == content else PASSES


def covered(job: Job) -> Stopped:
    return no_change(job, "covered", "every file has been audited, and none has changed since")
