"""A throwaway copy of a commit, for code that we do not trust.

Its `.git` is for that code's convenience. Once the code has run, the runner reads the copy's files
itself and gives that `.git` to no program, so nothing planted there takes effect.
"""

import hashlib
import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from touchstone.core.patches.line_endings import restore_endings
from touchstone.core.patches.risk import ABSENT, SYMLINK
from touchstone.system import folders
from touchstone.system.copies.comparison import Comparison, Edits, refusal
from touchstone.system.copies.file_states import Snapshot, walk
from touchstone.system.copies.tree_rules import TreeRules, rules_of
from touchstone.system.mirror import Mirror

FINDING_FILE = ".audit-finding.json"
_OWN_SETTINGS = b"[core]\n\tbare = false\n\tsharedRepository = false\n\twhitespace = cr-at-eol\n"
_ENCODING = "working-tree-encoding"
_ID = re.compile(rb"\$Id(?::[^$\n]*)?\$")


class WorkingCopy:
    def __init__(self, mirror: Mirror, folder: Path, base: str, tree: str | None) -> None:
        self.path = folder / "repo"
        self.tools = folder / "tools"
        self.cache = folder / "cache"
        self._mirror, self._tree, self._is_base = mirror, tree or base, tree is None
        self._installed: list[str] = []
        self.left_out: Sequence[str] = ()
        """After `final_tree`: ignored files that are not in it, although the change may need them."""
        self._snapshot = Snapshot(self.path)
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
        then = self._snapshot
        now = dict(walk(self.path, then.folders.__contains__))
        return sorted(
            path for path in then.files if path != FINDING_FILE and not then.is_unchanged(path, now.get(path))
        )

    def final_tree(self) -> str:
        """The tree that was checked out, with the edits made since, committed or not."""
        mirror, tree, then = self._mirror, self._tree, self._snapshot
        with rules_of(mirror, tree) as rules:
            edits = Comparison(mirror, tree, rules, then, {FINDING_FILE, *self._installed}).edits()
            self.left_out = edits.left_out
            return _edited_tree(mirror, tree, rules, then, edits, first=self._is_base)


@contextmanager
def working_copy(mirror: Mirror, work: Path, base: str, tree: str | None = None) -> Iterator[WorkingCopy]:
    """A copy of `base`. With `tree`, its files are that tree's, and `git diff` shows the difference.

    There is one copy at a time, always at the same path, since installed dependencies remember theirs.
    """
    untracked: Sequence[str] = ()
    if (own := mirror.uncommitted) and own.commit == base:
        base, tree = own.parent, tree or own.tree
    if own and own.tree == tree:
        untracked = own.untracked
    with folders.passable(work / "copy-in-use") as folder:
        (folder / "tools").mkdir()
        (folder / "cache").mkdir()
        git_folder = folder / "repo/.git"
        _lay_out_repository(mirror, base, git_folder)
        git = replace(mirror.git, folder=folder / "repo").with_variables(GIT_DIR=git_folder)
        git.raw("read-tree", "--reset", "-u", tree or base)
        shutil.copy2(git_folder / "index", folder / "index")
        if tree:
            git.raw("reset", "--quiet", "--intent-to-add")
        else:
            (folder / "repo" / FINDING_FILE).unlink(missing_ok=True)
        if untracked:
            # Otherwise they would make a version that is taken from git "dirty".
            git.raw("update-index", "--force-remove", "-z", "--stdin", stdin=os.fsencode("\0".join([*untracked, ""])))
        yield WorkingCopy(mirror, folder, base, tree)


def _lay_out_repository(mirror: Mirror, commit: str, git_folder: Path) -> None:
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


def _edited_tree(mirror: Mirror, tree: str, rules: TreeRules, snapshot: Snapshot, edits: Edits, *, first: bool) -> str:
    """Stores the edits in the mirror, in the form that the repository keeps its files in, and gives the new tree.

    Old line endings are restored, unless these are the `first` edits to a base and change nothing else.
    """
    tracked = {path: entry.split() for path, entry in mirror.files(tree).items()}
    sources = {path: path for path in edits.written if path in snapshot.files} | dict(edits.renamed)
    # A file that only moved or changed its mode keeps its object, whatever an attribute would make of it.
    objects = {
        path: tracked[source][1]
        for path, source in sources.items()
        if hashlib.sha256(edits.written[path]).digest() == snapshot.digests[source]
    }
    written = {path: content for path, content in edits.written.items() if path not in objects}
    files = [path for path in written if edits.states[path].mode != SYMLINK]
    earlier = {path: tracked[sources[path]][1] for path in files if path in sources}
    blobs = mirror.read_objects(set(earlier.values()))
    old = {path: blobs[name] for path, name in earlier.items()}
    as_stored = {path for path in old if hashlib.sha256(old[path]).digest() == snapshot.digests[sources[path]]}
    converted = _converted(mirror, rules, {path: written[path] for path in files}, {p: old[p] for p in as_stored})
    converted |= {path: _with_old_ids(old[path], converted[path]) for path in converted.keys() & old.keys()}
    restored = {path: restore_endings(old[path], converted.get(path, written[path])) for path in old}
    only_endings = first and not edits.removed and restored == old and len(old) == len(edits.written)
    objects |= mirror.write_objects(written | converted | ({} if only_endings else restored))

    def mode(path: str) -> str:
        """The mode to store. A file system may lack links or modes, so only a change since checkout counts."""
        then, now = snapshot.files.get(path), edits.states[path]
        return tracked[path][0] if then and then.mode == now.mode else now.mode

    entries = {path: (ABSENT, "0" * len(tree)) for path in edits.removed}
    result = mirror.tree_with_entries(tree, entries | {path: (mode(path), name) for path, name in objects.items()})
    # Git passes over a name such as `.GIT/config` without failing.
    if (new := objects.keys() - tracked.keys()) and (lost := sorted(new - mirror.files(result).keys())):
        raise refusal(lost[0], "has a name that git does not allow")
    return result


def _converted(
    mirror: Mirror, rules: TreeRules, files: Mapping[str, bytes], checked_out_as_stored: Mapping[str, bytes]
) -> dict[str, bytes]:
    """Undoes what a checkout does to line endings, `$Id$` and encodings, for the files to which that applies."""
    objects = {}
    for path, attributes in rules.attributes(files).items():
        rewrites = "ident" in attributes or _ENCODING in attributes
        if rewrites and (old := checked_out_as_stored.get(path)) is not None:
            # A file that was stored before its attribute was set would be converted as a whole.
            again = rules.store(path, old)
            if again is None or mirror.read_objects([again])[again] != old:
                continue
        if rewrites or (attributes.keys() - {"filter"} and b"\r\n" in files[path]):
            if (name := rules.store(path, files[path])) is None:
                encoding = attributes.get(_ENCODING, "the form")
                raise refusal(path, f"is not written in {encoding}, which .gitattributes asks for")
            objects[path] = name
    contents = mirror.read_objects(set(objects.values()))
    return {path: contents[name] for path, name in objects.items()}


def _with_old_ids(old: bytes, converted: bytes) -> bytes:
    """Puts back the text of each `$Id: ... $`, which git empties even where it was stored with its text."""
    ids, parts = _ID.findall(old), converted.split(b"$Id$")
    if len(parts) != len(ids) + 1:
        return converted
    return b"".join(part + id for part, id in zip(parts, [*ids, b""], strict=True))
