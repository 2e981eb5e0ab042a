"""A throwaway copy of a commit, for code that we do not trust.

Its `.git` is for that code's convenience. Once the code has run, the runner reads the copy's files
through the mirror and an index of its own, so nothing planted in that `.git` is ever consulted.
"""

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from touchstone.core import limits
from touchstone.core.errors import Blocked
from touchstone.system import folders
from touchstone.system.git import Git
from touchstone.system.mirror import Mirror

FINDING_FILE = ".audit-finding.json"
_LEFTOVERS = (
    *(FINDING_FILE, "nohup.out", ".DS_Store", ".coverage", ".coverage.*", ".eslintcache"),
    *("*.pyc", "*.orig", "*.rej", "*.bak", "*.tmp", "*.swp", "*.log", "*~", "*.tsbuildinfo"),
    *("__pycache__/", ".pytest_cache/", ".mypy_cache/", ".ruff_cache/", ".hypothesis/", ".tox/", ".cache/"),
    *("*.egg-info/", "node_modules", ".venv", "/scratch/", "/tmp/"),
)
# Handing a copy to another user changes everything that git remembers of a file but these.
_COMPARE_BY_SIZE_AND_TIME = {"core.checkStat": "minimal", "core.trustCtime": "false"}
_OWN_SETTINGS = b"[core]\n\tbare = false\n\tsharedRepository = false\n\twhitespace = cr-at-eol\n"


class WorkingCopy:
    def __init__(self, mirror: Mirror, folder: Path) -> None:
        self.path = folder / "repo"
        self.tools = folder / "tools"
        self._installed: list[str] = []
        self._git = Git(self.path, settings=_COMPARE_BY_SIZE_AND_TIME).with_variables(
            GIT_DIR=mirror.folder, GIT_WORK_TREE=self.path, GIT_INDEX_FILE=folder / "index"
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
        return [path for paths in self._tracked_changes() for path in paths]

    def final_tree(self) -> str:
        """The files as they are now, committed or not, less what is ignored or left over."""
        removed, edited = self._tracked_changes()
        self._update_index("--force-remove", removed)
        installed = ("/" + re.sub(r"([\\*?[])", r"\\\1", path) for path in self._installed)
        excludes = (f"--exclude={pattern}" for pattern in (*_LEFTOVERS, *installed))
        added = self._git.paths("ls-files", "-z", "--others", "--exclude-standard", *excludes)
        if nested := [path for path in added if path.endswith("/")]:
            raise Blocked("safety-gate", f"{nested[0]} is a repository or a submodule; nothing was pushed")
        self._check_limits([*edited, *added], len(removed))
        self._update_index("--add", [*edited, *added])
        return self._git.text("write-tree")

    def _tracked_changes(self) -> tuple[list[str], list[str]]:
        # Looking into a submodule would run git with whatever configuration was planted there.
        self._git.raw("update-index", "-q", "--ignore-submodules", "--refresh")
        fields = self._git.paths("diff-files", "-z", "--name-status", "--ignore-submodules=all")
        changes = [(path, status) for status, path in zip(fields[::2], fields[1::2], strict=True)]
        removed = {path for path, status in changes if status == "D" or self._is_folder(path)}
        edited = {path for path, _ in changes} - removed
        return sorted(removed - {FINDING_FILE}), sorted(edited - {FINDING_FILE})

    def _is_folder(self, path: str) -> bool:
        return not (self.path / path).is_symlink() and (self.path / path).is_dir()

    def _update_index(self, action: str, paths: Sequence[str]) -> None:
        if paths:
            self._git.raw(
                "update-index",
                action,
                "--replace",
                "-z",
                "--stdin",
                stdin=os.fsencode("\0".join([*paths, ""])),
            )

    def _check_limits(self, written: Sequence[str], removed: int) -> None:
        if len(written) + removed > limits.PATCH_FILES:
            count = f"{len(written) + removed:,} files, over the limit of {limits.PATCH_FILES:,}"
            raise Blocked("change-too-large", f"the change touches {count}; ignore build output in .gitignore")
        if sum((self.path / path).lstat().st_size for path in written) > limits.CHANGED_BYTES:
            size = f"more than {limits.CHANGED_BYTES // limits.MIB} MiB"
            raise Blocked("change-too-large", f"the changed files hold {size}; ignore build output in .gitignore")


@contextmanager
def working_copy(mirror: Mirror, work: Path, base: str, tree: str | None = None) -> Iterator[WorkingCopy]:
    """A copy of `base`. With `tree`, its files are that tree's, and `git diff` shows the difference.

    There is one copy at a time, always at the same path, since installed dependencies remember theirs.
    """
    with folders.passable(work / "copy-in-use") as folder:
        (folder / "tools").mkdir()
        git_folder = folder / "repo/.git"
        _borrow(mirror, base, git_folder)
        git = Git(folder / "repo")
        git.raw("read-tree", "--reset", "-u", tree or base)
        shutil.copy2(git_folder / "index", folder / "index")
        if tree:
            git.raw("reset", "--quiet", "--intent-to-add")
        else:
            (folder / "repo" / FINDING_FILE).unlink(missing_ok=True)
        yield WorkingCopy(mirror, folder)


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
