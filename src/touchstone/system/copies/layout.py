"""Checks a tree out into a folder, as a repository that borrows the mirror's objects."""

import hashlib
import os
import shutil
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from touchstone.system.copies import submodules
from touchstone.system.copies.lfs import Objects
from touchstone.system.copies.submodules import Submodule
from touchstone.system.git import Git
from touchstone.system.mirror import Mirror
from touchstone.system.mirror_repair import object_format_of

_OWN_SETTINGS = b"""[core]
\tbare = false
\tsharedRepository = false
\twhitespace = cr-at-eol
[submodule]
\tactive = .
"""


@dataclass(frozen=True)
class Layout:
    """The submodules that were checked out, and the digests of the files that got their Git LFS content."""

    submodules: Sequence[Submodule]
    lfs_files: dict[str, bytes]


def lay_out(mirror: Mirror, root: Path, base: str, tree: str | None) -> Layout:
    """HEAD is `base`. With `tree`, the files are that tree's, and `git diff` shows the difference."""
    own, objects = mirror.uncommitted, Objects(mirror.folder)
    if own and own.commit == base:
        base, tree = own.parent, tree or own.tree
    lfs_files = _check_out(mirror, root, base, tree, objects)
    if own and own.tree == tree:
        # Otherwise they would make a version that is taken from git "dirty".
        _update_index(git_in(mirror, root), "--force-remove", own.untracked)
    filled = []
    for submodule in submodules.fetched(mirror, tree or base):
        if (place := root / submodule.path).resolve() == place and place.is_dir() and not any(place.iterdir()):
            inside = _check_out(submodule.mirror, place, submodule.commit, None, objects)
            lfs_files |= {f"{submodule.path}/{path}": digest for path, digest in inside.items()}
            filled.append(submodule)
    return Layout(filled, lfs_files)


def git_in(mirror: Mirror, root: Path) -> Git:
    """Only for a copy in which no untrusted code has run yet."""
    return replace(mirror.git, folder=root).with_variables(GIT_DIR=root / ".git")


def _check_out(mirror: Mirror, root: Path, commit: str, tree: str | None, objects: Objects) -> dict[str, bytes]:
    _make_repository(mirror, commit, root / ".git")
    git = git_in(mirror, root)
    if _has_flags(root / ".git/index"):
        # An earlier copy's new file is in the index as an empty one, and git would keep its "intent to add".
        empty = hashlib.new(object_format_of(mirror.folder), b"blob 0\0").hexdigest()
        files = mirror.files(tree or commit)
        _update_index(git, "--force-remove", [path for path, entry in files.items() if entry.endswith(empty)])
    git.raw("read-tree", "--reset", "-u", tree or commit)
    if tree and tree != commit:
        git.raw("reset", "--quiet", "--intent-to-add")
    filled = objects.fill(mirror, tree or commit, root)
    # With no filter to turn them back into pointers, git would show them as changed.
    _update_index(git, "--skip-worktree", filled)
    return filled


def _has_flags(index: Path) -> bool:
    """Git writes version 2 unless an entry has a flag."""
    return index.exists() and not index.read_bytes().startswith(b"DIRC\0\0\0\2")


def _update_index(git: Git, option: str, paths: Collection[str]) -> None:
    if paths:
        git.raw("update-index", option, "-z", "--stdin", stdin=os.fsencode("\0".join([*paths, ""])))


def _make_repository(mirror: Mirror, commit: str, git_folder: Path) -> None:
    """Lay out a repository at `commit`, with the mirror's objects and what git found out about its file system."""
    files = {
        "HEAD": b"ref: refs/heads/main\n",
        "refs/heads/main": f"{commit}\n".encode(),
        "packed-refs": mirror.tags(),
        "objects/info/alternates": os.fsencode(mirror.folder / "objects") + b"\n",
        "config": (mirror.folder / "config").read_bytes() + _OWN_SETTINGS,
    }
    for name, content in files.items():
        (git_folder / name).parent.mkdir(parents=True, exist_ok=True)
        (git_folder / name).write_bytes(content)
    if (mirror.folder / "shallow").exists():
        shutil.copy(mirror.folder / "shallow", git_folder)
