"""A throwaway copy of a commit, for code that we do not trust.

Its `.git` is for that code's convenience. Once the code has run, the runner reads the copy's files
itself and gives that `.git` to no program, so nothing planted there takes effect.
"""

import os
import posixpath
import secrets
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from touchstone.core.patches.risk import EXECUTABLE, FILE
from touchstone.system import folders
from touchstone.system.copies import bytecode, spare_sources
from touchstone.system.copies.comparison import Comparison
from touchstone.system.copies.edited_tree import edited_tree, without_rewrite
from touchstone.system.copies.file_states import FOLDER, REPOSITORY, STORABLE, FileState, Snapshot, walk
from touchstone.system.copies.installed import CACHE, TOOLS, InstalledFiles
from touchstone.system.copies.layout import git_in, lay_out
from touchstone.system.copies.spares import Spares
from touchstone.system.copies.tree_rules import rules_of
from touchstone.system.mirror import Mirror

FINDING_FILE = ".audit-finding.json"


class WorkingCopy:
    def __init__(self, mirror: Mirror, folder: Path, base: str, tree: str | None, spare: Path | None) -> None:
        self.path = folder / "repo"
        self.tools = folder / TOOLS
        self.cache = folder / CACHE
        self._mirror, self._tree, self._is_base = mirror, tree or base, tree is None
        self.left_out: Sequence[str] = ()
        """After `final_tree`: ignored files that are not in it, although the change may need them."""
        self.tools.mkdir()
        self.cache.mkdir()
        is_worth_keeping = spare and len(mirror.files(self._tree)) >= spare_sources.LEAST_FILES
        self._sources = (
            spare_sources.SpareSources(spare, mirror, self._tree, self.path) if spare and is_worth_keeping else None
        )
        digests, states = (self._sources and self._sources.lend()) or ({}, {})
        self._layout = lay_out(mirror, self.path, base, tree)
        if tree is None:
            (self.path / FINDING_FILE).unlink(missing_ok=True)
        self._made_at = time.time_ns()
        filled = self._layout.lfs_files
        self._snapshot = Snapshot(self.path, digests | filled, states={} if filled else states)
        self._not_the_agents = {FINDING_FILE, *(f"{each.path}/.git" for each in self._layout.submodules)}
        self._rewritten: dict[str, Path] = {}
        """The tracked files that an install or a build rewrote, each with a file that holds what it became."""
        self._spares: Spares | None = None

    @property
    def borrowed_objects(self) -> list[Path]:
        """The folders that git must read to work in this copy."""
        return [mirror.folder / "objects" for mirror in (self._mirror, *(s.mirror for s in self._layout.submodules))]

    def take_installed(self, store: Path) -> list[str]:
        """Move all that an install left into `store`, and give the paths that it added."""
        files, then = InstalledFiles(store), self._snapshot
        added, rewritten = self._written()
        files.keep_rewritten(then, rewritten)
        files.keep_added(self.path, added, self.tools)
        files.keep_cache(self.cache, then, dict.fromkeys(["", *then.folders], self._made_at))
        return added

    @contextmanager
    def installed_from(self, store: Path, paths: Sequence[str], *, keep_cache: bool) -> Iterator[None]:
        """Give this copy what `take_installed` stored. None of it can join a patch, and no later copy sees a write.

        With `keep_cache`, the build cache is the exception: later copies start from it as this one leaves it.
        """
        files, spares = InstalledFiles(store), Spares(store)
        self._spares = spares
        times = self._prepare_sources(files)
        places = {str(number): self.path / path for number, path in enumerate(paths) if self._is_free(path)}
        self._not_the_agents |= {paths[int(number)] for number in places}
        self.tools.rmdir()
        if (store / CACHE).exists():
            self.cache.rmdir()
            if not keep_cache:
                places[CACHE] = self.cache
        if keep_cache:
            spares.hand_over(CACHE, self.cache)
        spares.lend({TOOLS: self.tools, **places})
        self._set_times({folder: times[folder] for folder in ("", *self._snapshot.folders)})
        with self._keeping_sources():
            try:
                yield
            finally:
                if keep_cache:
                    bytecode.drop_temporary(self.cache, self._snapshot, paths)
                spares.take_back()
                if keep_cache:
                    files.keep_cache(self.cache, self._snapshot, times)
                    if not (store / CACHE).exists():
                        spares.discard(CACHE)

    @contextmanager
    def without_install(self) -> Iterator[None]:
        """Use this copy with nothing installed."""
        if self._sources:
            # With one time for all, make cannot tell which files an earlier copy changed.
            self._made_at = self._sources.made_at
            self._set_file_times(dict.fromkeys(self._snapshot.files, self._made_at))
            self._set_times(dict.fromkeys(["", *self._snapshot.folders], self._made_at))
        with self._keeping_sources():
            yield

    @contextmanager
    def _keeping_sources(self) -> Iterator[None]:
        # Git would not write a Git LFS file again, as the index tells it to skip those.
        if self._sources and not self._layout.lfs_files:
            self._sources.note(self._snapshot, self._rewritten)
        try:
            yield
        finally:
            if self._sources:
                self._sources.take_back()

    def give_to(self, user: int) -> None:
        """Call before a command runs as another user, who will be made the owner of the copy."""
        if self._spares:
            self._spares.give_to(user)

    def exclude_build(self) -> None:
        """Keep all that has been written so far out of the patch."""
        added, rewritten = self._written()
        self._not_the_agents |= set(added)
        for path in rewritten:
            self._rewritten[path] = self.path.with_name(f"built-{secrets.token_hex(8)}")
            shutil.copyfile(self.path / path, self._rewritten[path])
        self._renew_snapshot(changed=self.changed_tracked_files())

    def changed_tracked_files(self) -> list[str]:
        then = self._snapshot
        now = dict(walk(self.path, then.folders.__contains__))
        return sorted(
            path for path in then.files if path != FINDING_FILE and not then.is_unchanged(path, now.get(path))
        )

    def final_tree(self) -> str:
        """The tree that was checked out, with the edits made since, committed or not."""
        mirror, tree, then = self._mirror, self._tree, self._snapshot
        with rules_of(mirror, tree) as rules:
            edits = Comparison(mirror, tree, rules, then, self._not_the_agents, self._layout.submodules).edits()
            self.left_out = edits.left_out
            own = {
                path: without_rewrite(rules, f"{tree}:{path}", self._rewritten[path], content)
                for path, content in edits.written.items()
                if path in self._rewritten and edits.states[path].mode in (FILE, EXECUTABLE)
            }
            edits = replace(edits, written={**edits.written, **own})
            return edited_tree(mirror, tree, rules, then, edits, first=self._is_base)

    def _written(self) -> tuple[list[str], list[str]]:
        """The outermost paths that are new since the snapshot, and the tracked files that differ from it."""
        then, added, rewritten = self._snapshot, [], []
        for path, state in walk(self.path, then.folders.__contains__):
            if path in self._not_the_agents or path in then.folders or state.mode == REPOSITORY:
                continue
            if then.is_regular(path) and state.mode in (FILE, EXECUTABLE) and not then.is_unchanged(path, state):
                rewritten.append(path)
            elif path not in then.files and (state.mode in STORABLE or _holds_files(self.path / path, state)):
                added.append(path)
        return sorted(added), sorted(rewritten)

    def _prepare_sources(self, files: InstalledFiles) -> dict[str, int]:
        """Rewrites the tracked files as the install did, and sets their times. Gives those of the folders too."""
        self._rewritten = dict(files.rewritten(self._snapshot))
        for path, file in self._rewritten.items():
            shutil.copy(file, self.path / path)
        if self._rewritten:
            self._renew_snapshot(changed=list(self._rewritten))
        times = files.times().for_copy(self._snapshot)
        self._set_file_times(times)
        return times

    def _set_file_times(self, times: dict[str, int]) -> None:
        wrong = {path: times[path] for path, state in self._snapshot.files.items() if state.modified_at != times[path]}
        self._set_times(wrong)
        self._snapshot.read_states_again(wrong)
        # Commands such as `git diff-index` go by the times in the index.
        for place, mirror in [("", self._mirror), *((each.path, each.mirror) for each in self._layout.submodules)]:
            git_in(mirror, self.path / place).attempt("update-index", "-q", "--ignore-submodules", "--refresh")

    def _renew_snapshot(self, changed: Sequence[str]) -> None:
        known = {path: self._snapshot.digests[path] for path in self._snapshot.digests.keys() - set(changed)}
        self._snapshot = Snapshot(self.path, known, self._not_the_agents)

    def _set_times(self, times: dict[str, int]) -> None:
        for path, moment in times.items():
            os.utime(f"{self.path}/{path}", ns=(moment, moment), follow_symlinks=False)

    def _is_free(self, path: str) -> bool:
        """Whether nothing is there, in a real folder. The patch may have put a link on the way."""
        parent = posixpath.dirname(path)
        return (not parent or parent in self._snapshot.folders) and not os.path.lexists(self.path / path)


@contextmanager
def working_copy(
    mirror: Mirror, work: Path, base: str, tree: str | None = None, spare: Path | None = None
) -> Iterator[WorkingCopy]:
    """A copy of `base`. With `tree`, its files are that tree's, and `git diff` shows the difference.

    There is one copy at a time, always at the same path, since installed dependencies remember theirs. Tracked
    files are kept in the folder `spare` from one copy to the next.
    """
    with folders.passable(work / "copy-in-use") as folder:
        yield WorkingCopy(mirror, folder, base, tree, spare)


def _holds_files(place: Path, state: FileState) -> bool:
    return state.mode == FOLDER and any(each.mode != FOLDER for _, each in walk(place, lambda _: True))
