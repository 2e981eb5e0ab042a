"""Keeps each loop's coverage of the repository, and chooses where its next audit starts."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from touchstone.config.files import read_brief
from touchstone.config.loop import Loop
from touchstone.core.job import Job
from touchstone.core.run_state import Analysis, Focus, Reading, Section, Stopped, no_change
from touchstone.pipeline.audit import notes, ranking, scope, selection
from touchstone.pipeline.audit.history import touches
from touchstone.pipeline.audit.reading import storable
from touchstone.ports.repository_map import Mapper, RepositoryMap
from touchstone.state.coverage import Audited
from touchstone.state.store import Store
from touchstone.system import clock
from touchstone.system.mirror import Mirror

# Scheduled runs stop after so many audits in a row that read nothing and proposed nothing.
_UNREAD_AUDITS = 3


class _Survey(NamedTuple):
    """`files` has the id of each file's content. `others` is a digest of the other files, if they matter."""

    found: RepositoryMap
    paths: Sequence[str]
    files: Mapping[str, str]
    others: str

    @property
    def digest(self) -> str:
        return _digest(self.files, self.others)


class Coverage:
    def __init__(self, store: Store, loop: Loop, mirror: Callable[[], Mirror], mapper: Callable[[], Mapper]) -> None:
        self._files, self._loop, self._mirror, self._mapper = store.coverage, loop, mirror, mapper
        self._surveys: dict[str, _Survey] = {}
        settings, engine = loop.settings, loop.engine
        asked = (settings.context, settings.shadow, engine.name, engine.model, engine.argv, sorted(loop.targets))
        brief = read_brief(loop.config.files, settings.brief)
        self._brief = (brief or b"").decode("utf-8-sig", errors="replace")
        # With this in the digest, coverage that was stored with no record of what the agent read does not count.
        evidence = ["read"] if engine.spec.follows_prompt else []
        # Another brief or another engine may see what the last one did not.
        self._recipe = _digest(brief, asked, settings.confine_to, settings.require_change_under, *evidence)

    def choose(self, base: str, *, may_skip: bool) -> Focus:
        """With `may_skip`, no list is made for a run that is sure to call no engine."""
        name, survey = self._loop.name, self._survey(base)
        files, audited = survey.files, self._files.audited(name)
        focus = Focus(files={}, total=len(files), pending=len(selection.pending(files, audited)))
        focus = focus.model_copy(update={"others": survey.others, "stalled": self._is_stalled(survey, audited)})
        if may_skip and not self._loop.settings.attachment and self.is_idle(focus, []):
            return focus
        history, mapped = touches(self._mirror(), base), survey.found.files
        scores = {storable(path): ranking.score(path, survey.found, history) for path in survey.paths}
        # The map has no size for a file in a language that it does not know.
        sizes = {
            storable(path): mapped[path].size if path in mapped else selection.PLACE_BYTES for path in survey.paths
        }
        chosen = {
            path: selection.progress_of(files[path], audited.get(path))
            for path in selection.choose(files, audited, scores, sizes)
        }
        parts = {
            "files": {path: each.content for path, each in chosen.items()},
            "starts": {path: each.next_line for path, each in chosen.items() if each.next_line > 1},
            "notes": tuple(note.text for note in notes.current(self._files.notes(name), clock.now())),
        }
        return focus.model_copy(update=parts)

    def is_idle(self, focus: Focus, context: Sequence[Section]) -> bool:
        """Whether another audit would have nothing to read that the last ones did not have."""
        inputs = _inputs(focus, context)
        is_new = inputs is not None and inputs != self._files.last_inputs(self._loop.name)
        return bool(focus.total) and (focus.stalled or not focus.pending) and not is_new

    def skip(self, job: Job, focus: Focus, base: str) -> Stopped:
        name = self._loop.name
        is_done = not focus.pending or not (
            self._loop.engine.spec.follows_prompt or self._files.audits_in_vain(name)[0]
        )
        covered_at = f"{base} {self._recipe}" if is_done else None
        self._files.save_summary(name, focus.total, focus.total - focus.pending, covered_at)
        if is_done:
            return covered(job)
        left = f"{focus.pending} of {focus.total} files are not audited, as the engine did not read them when asked"
        return no_change(job, "files-unread", f"{left}; no model is called until a file or the loop changes")

    def note_audit(self, focus: Focus, context: Sequence[Section], analysis: Analysis) -> None:
        """Store what a run's first phase read and noticed."""
        assert analysis.base
        name, survey, now = self._loop.name, self._survey(analysis.base), clock.now()
        reading, audited = analysis.reading or Reading(), self._files.audited(name)
        found = analysis.ending is None or analysis.ending.reason not in ("nothing-found", "pipeline-ended")
        before = {path: selection.progress_of(content, audited.get(path)) for path, content in survey.files.items()}
        after = _advanced(before, focus, reading, found_something=found)
        helped = analysis.candidate is not None or reading.is_unknown or any(before[path].passes_left for path in after)
        for path in before.keys() & focus.files.keys() - {*(reading.whole or ()), *reading.partly}:
            if reading.whole is None or reading.is_unknown or not helped or not focus.pending:
                # A command that does not say what it read gets no credit, and is asked about each file only once.
                turns = _UNREAD_AUDITS if reading.is_unknown and not found else 1
                after[path] = replace(after.get(path, before[path]), unread=before[path].unread + turns)
        for path, each in after.items():
            self._files.save(name, path, replace(each, at=now.isoformat()))
        in_vain = 0 if helped or not focus.pending else self._files.audits_in_vain(name)[0] + 1
        self._files.save_audits_in_vain(name, in_vain, survey.digest)
        self._files.save_inputs(name, _inputs(focus, context) or "")
        self._files.save_notes(name, notes.after_audit(self._files.notes(name), reading, now))
        done = sum(not each.passes_left for each in (before | after).values())
        self._files.save_summary(name, len(before), done, None)

    def note_proposal(self) -> None:
        """Resets the count of audits that achieved nothing, whichever phase made the change."""
        self._files.save_audits_in_vain(self._loop.name, 0, self._files.audits_in_vain(self._loop.name)[1])

    def covered_commit(self) -> str | None:
        commit, _, recipe = (self._files.summary(self._loop.name).get("covered") or "").partition(" ")
        return commit if recipe == self._recipe and not self._loop.settings.attachment else None

    def _is_stalled(self, survey: _Survey, audited: Mapping[str, Audited]) -> bool:
        count, digest = self._files.audits_in_vain(self._loop.name)
        left = (selection.progress_of(content, audited.get(path)) for path, content in survey.files.items())
        all_refused = all(each.unread >= _UNREAD_AUDITS for each in left if each.passes_left)
        return all_refused or (count >= _UNREAD_AUDITS and digest == survey.digest)

    def _survey(self, base: str) -> _Survey:
        if base not in self._surveys:
            loop, found, entries = self._loop, self._mapper().map_of(base), self._mirror().files(base)
            regular = [path for path, entry in entries.items() if entry.startswith("100")]
            every = scope.within_targets(loop, regular)
            paths = scope.files_to_audit(loop, self._brief, every, found)
            files = {storable(path): f"{entries[path].split()[1][:16]}{self._recipe}" for path in paths}
            # A fixer or a brief of the user's own may be about any file.
            only_listed = scope.is_about_source(loop) and loop.engine.spec.follows_prompt
            others = "" if only_listed else _digest([entries[path] for path in sorted({*every} - {*paths})])
            self._surveys[base] = _Survey(found, paths, files, others)
        return self._surveys[base]


def _advanced(
    before: Mapping[str, Audited], focus: Focus, reading: Reading, *, found_something: bool
) -> dict[str, Audited]:
    """The files that the audit advanced, as they now stand."""
    if reading.whole is None:
        read = [path for path, each in before.items() if each.passes_left]
        return {path: selection.after_pass(before[path], found_something=found_something) for path in read}
    begun = {
        path: replace(before[path], next_line=line if before[path].passes_left else 1, unread=0)
        for path, line in reading.partly.items()
        if path in before and path in focus.files and line > before[path].next_line
    }
    return begun | {
        path: replace(selection.after_pass(before[path], found_something=found_something), unread=0)
        for path in reading.whole
        if path in before
    }


def _inputs(focus: Focus, context: Sequence[Section]) -> str | None:
    """A digest of what an audit depends on besides its files; None if there is nothing."""
    parts = [tuple(section) for section in context]
    return _digest(parts, *filter(None, [focus.others])) if parts or focus.others else None


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:8]


def covered(job: Job) -> Stopped:
    return no_change(job, "covered", "the engine has been given every file, and none has changed since")
