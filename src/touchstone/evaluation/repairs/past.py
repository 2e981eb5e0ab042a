"""A repository as it was at a task's base, installed, with nothing in it that came later."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from touchstone.core.patches.code_text import Edit, language_of
from touchstone.evaluation.repairs.hidden_tests import Unfit
from touchstone.evaluation.repairs.repositories import Opened
from touchstone.evaluation.repairs.suite import Suite
from touchstone.evaluation.repairs.tasks import Task
from touchstone.system.changes import Changes
from touchstone.system.git import Remote
from touchstone.system.mirror import Mirror

BRANCH = "main"
_WANTED = "refs/touchstone/wanted"
_SAME_FILE = 0.8
_LARGEST_SOURCE = 1 << 20


@dataclass
class Past:
    opened: Opened
    base: str | None = None

    @property
    def folder(self) -> Path:
        """A bare repository with the base, its ancestors and their tags."""
        return self.opened.repository.state.mirror

    def move_to(self, task: Task) -> None:
        """Installs the base and tries its gates, so that no system is timed for that. Raises `Unfit`."""
        history, repository = self.opened.history.mirror, self.opened.repository
        fix = Changes.of_patch(history, task.base, self.opened.history.patch_of(task))
        # An install and its build cache hold the source that they were made from.
        if not (self.base and history.git.attempt("merge-base", "--is-ancestor", self.base, task.base).ok):
            self.clear()
        self.base = task.base
        with repository.state.locked():
            suite = Suite.at(repository, self._fetch(history, task.base), task.base)
            suite.baseline.check(suite.baseline.gates)
        source = (each.path for each in fix.files if each.path not in task.tests.files and language_of(each.path))
        edits = [Edit(path, fix.old_text(path), fix.new_text(path)) for path in source]
        store = suite.baseline.workspace.prepared.store
        if store and (found := next(_later_copies(Path(store), edits), None)):
            raise Unfit(f"an installed dependency holds a later version of {found}, with the fix")

    def clear(self) -> None:
        self.opened.clear_state()
        self.base = None

    def _fetch(self, history: Mirror, base: str) -> Mirror:
        mirror, remote = Mirror.create(self.folder), Remote(str(history.folder))
        history.point(_WANTED, base)
        mirror.fetch(remote, _WANTED, into=f"refs/heads/{BRANCH}")
        if tags := [row.split()[1] for row in history.tags(base).splitlines()]:
            refspecs = b"".join(b"+%b:%b\n" % (tag, tag) for tag in tags)
            mirror.git.raw("fetch", "--quiet", "--no-tags", "--stdin", "--", remote.url, stdin=refspecs)
        return mirror


def _later_copies(store: Path, edits: list[Edit]) -> Iterator[str]:
    """A tool that the project uses may depend on the project, and so bring a newer release of it."""
    names = {edit.path.rpartition("/")[2] for edit in edits}
    for folder, _, files in os.walk(store):
        for file in (Path(folder, name) for name in names.intersection(files)):
            if file.is_symlink() or not file.is_file() or file.stat().st_size > _LARGEST_SOURCE:
                continue
            theirs = _lines(file.read_text(errors="replace"))
            for edit in edits:
                fixed = _lines(edit.new)
                added = fixed - _lines(edit.old)
                if added and added <= theirs and len(fixed & theirs) >= _SAME_FILE * len(fixed):
                    yield edit.path


def _lines(text: str) -> set[str]:
    return {line.strip() for line in text.splitlines()} - {""}
