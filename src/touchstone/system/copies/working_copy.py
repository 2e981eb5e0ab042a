"""A throwaway copy of a commit, for code that we do not trust.

Its `.git` is for that code's convenience. Once the code has run, the runner reads the copy's files
itself and gives that `.git` to no program, so nothing planted there takes effect.
"""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from touchstone.system import folders
from touchstone.system.copies.comparison import Comparison
from touchstone.system.copies.edited_tree import edited_tree
from touchstone.system.copies.file_states import Snapshot, walk
from touchstone.system.copies.tree_rules import rules_of
from touchstone.system.mirror import Mirror

FINDING_FILE = ".audit-finding.json"
_OWN_SETTINGS = b"[core]\n\tbare = false\n\tsharedRepository = false\n\twhitespace = cr-at-eol\n"


class WorkingCopy:
    def __init__(self, mirror: Mirror, folder: Path, base: str, tree: str | None) -> None:
        self.path = folder / "repo"
        self.tools = folder / "tools"
        self._mirror, self._tree, self._is_base = mirror, tree or base, tree is None
        self._installed: list[str] = []
        self.left_out: Sequence[str] = ()
        """After `final_tree`: ignored files that are not in it, although the change may need them."""
        self._handed_over = Snapshot(self.path)
        self._git = replace(mirror.git, folder=self.path).with_variables(
            GIT_WORK_TREE=self.path, GIT_INDEX_FILE=folder / "index"
        )

    def take_installed(self, store: Path) -> list[str]:
        """Move all that an installer added into `store`, and give the paths that it had."""
        untracked = self._git.paths("ls-files", "-z", "--others", "--directory", "--no-empty-directory")
        paths = [path.rstrip("/") for path in untracked]
        self.tools.rename(store / "tools")
        for number, path in enumerate(paths):
            (self.path / path).rename(store / str(number))
        return paths

    def add_installed(self, store: Path, paths: Sequence[str]) -> None:
        """Give this copy its own copy of what `take_installed` stored. None of it can join a patch."""
        self.tools.rmdir()
        folders.copy(store / "tools", self.tools)
        for number, path in enumerate(paths):
            place = self.path / path
            # The patch may have put a link on the way there.
            if place.parent.is_dir() and place.parent.resolve() == place.parent and not os.path.lexists(place):
                folders.copy(store / str(number), place)
                self._installed.append(path)

    def changed_tracked_files(self) -> list[str]:
        then = self._handed_over
        now = dict(walk(self.path, then.folders.__contains__))
        return sorted(
            path for path in then.files if path != FINDING_FILE and not then.is_unchanged(path, now.get(path))
        )

    def final_tree(self) -> str:
        """The tree that was handed over, with the edits made since, committed or not."""
        mirror, tree, then = self._mirror, self._tree, self._handed_over
        with rules_of(mirror, tree) as rules:
            edits = Comparison(mirror, tree, rules, then, {FINDING_FILE, *self._installed}).edits()
            self.left_out = edits.left_out
            return edited_tree(mirror, tree, rules, then, edits, first=self._is_base)


@contextmanager
def working_copy(mirror: Mirror, work: Path, base: str, tree: str | None = None) -> Iterator[WorkingCopy]:
    """A copy of `base`. With `tree`, its files are that tree's, and `git diff` shows the difference.

    There is one copy at a time, always at the same path, since installed dependencies remember theirs.
    """
    with folders.passable(work / "copy-in-use") as folder:
        (folder / "tools").mkdir()
        git_folder = folder / "repo/.git"
        _borrow(mirror, base, git_folder)
        git = replace(mirror.git, folder=folder / "repo").with_variables(GIT_DIR=git_folder)
        git.raw("read-tree", "--reset", "-u", tree or base)
        shutil.copy2(git_folder / "index", folder / "index")
        if tree:
            git.raw("reset", "--quiet", "--intent-to-add")
        else:
            (folder / "repo" / FINDING_FILE).unlink(missing_ok=True)
        yield WorkingCopy(mirror, folder, base, tree)


def _borrow(mirror: Mirror, commit: str, git_folder: Path) -> None:
    """Lay out a repository at `commit`, with the mirror's objects and what git found out about its file system."""
    files = {
        "HEAD": b"ref: refs/heads/main\n",
        "refs/heads/main": f"{commit}\n".encode(),
        "objects/info/alternates": os.fsencode(mirror.folder / "objects") + b"\n",
        "config": (mirror.folder / "config").read_bytes() + _OWN_SETTINGS,
    }
    for name, content in files.items():
        (git_folder / name).parent.mkdir(parents=True, exist_ok=True)
        (git_folder / name).write_bytes(content)
    if (mirror.folder / "shallow").exists():
        shutil.copy(mirror.folder / "shallow", git_folder)
