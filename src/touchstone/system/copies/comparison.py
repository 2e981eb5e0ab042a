"""What an agent changed: its copy's files, compared by content with the copy as it was before the agent ran."""

import hashlib
import logging
import posixpath
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from touchstone.core import limits, sanitize
from touchstone.core.errors import Blocked
from touchstone.core.patches import leftovers
from touchstone.core.patches.risk import SUBMODULE
from touchstone.system.copies import file_states
from touchstone.system.copies.file_states import (
    FOLDER,
    REPOSITORY,
    SPECIAL,
    STORABLE,
    UNREADABLE,
    FileState,
    Snapshot,
    staged_files,
)
from touchstone.system.copies.submodules import Submodule
from touchstone.system.copies.tree_rules import TreeRules, rules_of
from touchstone.system.mirror import Mirror
from touchstone.system.secrets import safe_to_show

log = logging.getLogger(__name__)
_FAULTS = {
    REPOSITORY: "makes its folder a repository or a submodule",
    SPECIAL: "is no longer a file or a link",
    UNREADABLE: "cannot be read",
}
_NAMES_LOGGED = 10
# A line that more removed files than this share says little, and would make the search quadratic.
_MAX_FILES_PER_LINE = 20


@dataclass(frozen=True)
class Edits:
    """The files that an agent removed, wrote and renamed.

    `written` has the content of each edited or new file, and `renamed` the old path of some of the new ones. `left_out`
    are ignored files that are not in the change, although it may need them.
    """

    removed: Sequence[str]
    written: Mapping[str, bytes]
    renamed: Mapping[str, str]
    states: Mapping[str, FileState]
    left_out: Sequence[str]


class Comparison:
    """Compares a working copy with its snapshot.

    `tree` was checked out there, with the `filled` submodules. `skipped` paths are the runner's.
    """

    def __init__(
        self,
        mirror: Mirror,
        tree: str,
        rules: TreeRules,
        snapshot: Snapshot,
        skipped: Collection[str],
        filled: Sequence[Submodule],
    ) -> None:
        self._mirror, self._tree, self._rules, self._snapshot = mirror, tree, rules, snapshot
        self._tracked = mirror.files(tree)
        self._submodules = {path for path, entry in self._tracked.items() if entry.startswith(SUBMODULE)}
        self._filled = {submodule.path: submodule for submodule in filled}
        found = file_states.walk(snapshot.root, lambda folder: folder not in skipped)
        self._now = {path: state for path, state in found if path not in skipped}
        self._known = [path for path in snapshot.files if path not in skipped and path in self._tracked]

    def edits(self) -> Edits:
        now, snapshot = self._now, self._snapshot
        changed = [path for path in self._known if not snapshot.is_unchanged(path, now.get(path))]
        removed = [path for path in changed if path not in now or now[path].mode == FOLDER]
        new = sorted(path for path, state in now.items() if state.mode != FOLDER and path not in snapshot.files)
        if self._submodules:
            self._refuse_writes_in_submodules(new)
        new = [path for path in new if now[path].mode != SPECIAL and not self._submodule_of(path)]
        # A folder that cannot be listed is judged as a file in it would be.
        names = {path: f"{path}/file" if now[path].mode == UNREADABLE else path for path in new}
        ignored = self._rules.ignoring(names.values()) if new else {}
        doubtful = {path for path in new if _is_doubtful(names[path], ignored)} - snapshot.folders
        gone = sorted(path for path in self._submodules if path not in now)
        written = self._read({*changed, *new} - doubtful - set(removed), removals=len(removed))
        old = self._stored(removed)
        renamed = self._pair(old, ((path, written[path]) for path in new if path in written))
        left_out: list[str] = []
        if doubtful := {path for path in doubtful if now[path].mode in STORABLE}:
            unexplained = {path: old[path] for path in old.keys() - renamed.values()}
            renamed |= self._renamed_to(doubtful, ignored, unexplained)
            evidence = self._evidence(doubtful, written, removed, renamed)
            wanted = {path for path in doubtful if path in renamed or evidence.wants(path, ignored.get(path))}
            left_out = sorted(path for path in doubtful - wanted if evidence.may_be_needed(path, ignored.get(path)))
            written = self._read({*written, *wanted}, removals=len(removed))
            _log_left_out(doubtful - wanted)
        return Edits([*removed, *gone], written, renamed, now, [_shown(path) for path in left_out])

    def _refuse_writes_in_submodules(self, new: Iterable[str]) -> None:
        """A cache, or a new file that the submodule ignores, is only left out."""
        now, then = self._now, self._snapshot
        added = defaultdict(list)
        for path in new:
            if (folder := self._submodule_of(path)) and not leftovers.is_cache(path):
                added[folder].append(path)
        written = [
            path for path in then.files if path not in self._tracked and not then.is_unchanged(path, now.get(path))
        ]
        for folder, paths in added.items():
            ignored: Collection[str] = ()
            if submodule := self._filled.get(folder):
                with rules_of(submodule.mirror, submodule.commit) as rules:
                    ignored = rules.ignoring([path.removeprefix(f"{folder}/") for path in paths])
            written += [path for path in paths if path.removeprefix(f"{folder}/") not in ignored]
        for path in sorted(written):
            # Removing a whole submodule is a change to the tree, which is judged later.
            if (folder := self._submodule_of(path)) and (folder in now or folder not in self._submodules):
                raise refusal(path, f"is inside the submodule {folder}, which is another repository")

    def _submodule_of(self, path: str) -> str | None:
        """The innermost submodule that holds the path."""
        while self._submodules and (path := posixpath.dirname(path)):
            if path in self._filled or path in self._submodules:
                return path
        return None

    def _pair(self, removed: Mapping[str, bytes], added: Iterable[tuple[str, bytes]]) -> dict[str, str]:
        """Finds renames. `removed` has contents as git stores them, which may differ from the checked-out ones."""
        stored = {self._snapshot.digests[path]: content for path, content in removed.items()}
        alike = ((path, stored.get(hashlib.sha256(content).digest(), content)) for path, content in added)
        return pair_renames(removed, alike) if removed else {}

    def _renamed_to(
        self, doubtful: Collection[str], ignored: Collection[str], removed: Mapping[str, bytes]
    ) -> dict[str, str]:
        """Finds the removed files that were renamed to an ignored or leftover-like path.

        A cache or a build may hold a copy of any source file, so there only the same inode or a staged file counts.
        """
        if not removed:
            return {}
        now, then = self._now, self._snapshot.files
        inodes, largest = {then[path].inode for path in removed}, max(then[path].size for path in removed)
        built = {path for path in doubtful if path in ignored and leftovers.is_build_output(path)}
        sources = {posixpath.basename(path) for path in self._known if path in now}
        copied_to = {posixpath.dirname(path) for path in built if posixpath.basename(path) in sources}
        copies = {path for path in doubtful if leftovers.is_cache(path) or posixpath.dirname(path) in copied_to}
        likely = [path for path in doubtful if path not in copies or now[path].inode in inodes or path in self._staged]
        pairs = self._pair(removed, ((path, self._content(path)) for path in likely if now[path].size <= 2 * largest))
        # A file that was also rewritten is known by what `git mv` staged, or by its name.
        rest = sorted(removed.keys() - pairs.values())
        by_object = {self._tracked[path].split()[1]: path for path in rest}
        by_name = {posixpath.basename(path): path for path in rest}
        for path in sorted(set(likely) - pairs.keys()):
            source = by_object.get(self._staged.get(path, ""))
            if not (source or path in built or path in copies):
                source = by_name.get(posixpath.basename(path))
            if source and source not in pairs.values():
                pairs[path] = source
        return pairs

    def _evidence(
        self,
        doubtful: Collection[str],
        written: Mapping[str, bytes],
        removed: Collection[str],
        renamed: Mapping[str, str],
    ) -> leftovers.Evidence:
        moved = [path for path in doubtful if path in renamed]
        suffixes = {posixpath.splitext(path)[1] for path in doubtful if not leftovers.is_cache(path)}
        alike = [path for path in self._known if posixpath.splitext(path)[1] in suffixes]
        also_ignored = self._rules.ignoring(alike) if alike else {}
        existing = {*self._tracked, *written}
        return leftovers.Evidence(
            existing=existing,
            existing_names=set(map(posixpath.basename, existing)),
            staged=self._staged,
            named=self._newly_named(written) if suffixes else (),
            tracked_kinds=leftovers.kinds_of(path for path in alike if _is_doubtful(path, also_ignored))
            | leftovers.kinds_of(path for path in moved if not leftovers.is_build_output(path)),
            staged_by_name=not written or not all(map(self._is_staged, written)),
            ignore_rules_edited=".gitignore" in map(posixpath.basename, [*written, *removed]),
        )

    def _newly_named(self, written: Mapping[str, bytes]) -> set[str]:
        old, names = self._stored(path for path in written if path in self._snapshot.files), set()
        for path, content in written.items():
            if b"\0" not in content:
                names |= _names(path, content) - _names(path, old.get(path, b""))
        return names

    def _is_staged(self, path: str) -> bool:
        return path in self._staged and not self._tracked.get(path, "").endswith(self._staged[path])

    @cached_property
    def _staged(self) -> dict[str, str]:
        return staged_files(self._snapshot.root, len(self._tree) // 2)

    def _stored(self, paths: Iterable[str]) -> dict[str, bytes]:
        objects = {path: self._tracked[path].split()[1] for path in paths}
        contents = self._mirror.read_objects(set(objects.values()))
        return {path: contents[name] for path, name in objects.items()}

    def _read(self, paths: Collection[str], *, removals: int) -> dict[str, bytes]:
        """Reads the files, within the limits on a change. `removals` also counts toward the limit on files."""
        for path in sorted(paths):
            if fault := _FAULTS.get(self._now[path].mode):
                raise refusal(path, fault)
        if len(paths) + removals > limits.PATCH_FILES:
            count = f"{len(paths) + removals:,} files, over the limit of {limits.PATCH_FILES:,}"
            raise Blocked("change-too-large", f"the change touches {count}; ignore build output in .gitignore")
        if sum(self._now[path].size for path in paths) > limits.CHANGED_BYTES:
            size = f"more than {limits.CHANGED_BYTES // limits.MIB} MiB"
            raise Blocked("change-too-large", f"the changed files hold {size}; ignore build output in .gitignore")
        return {path: self._content(path) for path in sorted(paths)}

    def _content(self, path: str) -> bytes:
        try:
            return file_states.read(self._snapshot.root, path, self._now[path])
        except OSError:
            raise refusal(path, _FAULTS[UNREADABLE]) from None


def refusal(path: str, fault: str) -> Blocked:
    return Blocked("safety-gate", f"{_shown(path)} {fault}; nothing was pushed").caused_by("change-unreadable")


def _is_doubtful(path: str, ignored: Collection[str]) -> bool:
    """Whether the path is ignored or named like a leftover, so that it joins the change only on evidence."""
    return path in ignored or leftovers.is_cache(path) or leftovers.is_leftover(path)


def _names(path: str, content: bytes) -> set[str]:
    """The file names that a text mentions. In an ignore file, only a `!` line counts as a mention."""
    if path.endswith("ignore"):
        content = b"\n".join(line for line in content.splitlines() if line.startswith(b"!"))
    return leftovers.names_in(content.decode(errors="replace"))


def _log_left_out(paths: Iterable[str]) -> None:
    if names := sorted(path for path in paths if not leftovers.is_cache(path)):
        more = f" and {len(names) - _NAMES_LOGGED:,} more" if len(names) > _NAMES_LOGGED else ""
        log.info(
            "ignored or left over, so not in the change: %s%s", ", ".join(map(_shown, names[:_NAMES_LOGGED])), more
        )


def _shown(path: str) -> str:
    return sanitize.line(safe_to_show(path.encode(errors="surrogateescape").decode(errors="replace")), 300)


def pair_renames(removed: Mapping[str, bytes], added: Iterable[tuple[str, bytes]]) -> dict[str, str]:
    """The old path of each new file that shares half of its text with a removed one. Each is used once."""
    by_line, by_content, weights = defaultdict(list), defaultdict(list), {}
    for path, content in removed.items():
        lines = _lines(content)
        weights[path] = sum(map(len, lines))
        by_content[_identity(path, content)].append(path)
        for line in lines:
            by_line[line].append(path)
    ranked = []
    for path, content in added:
        lines, shared = _lines(content), Counter[str]()
        for line in lines:
            for old in by_line.get(line, ())[:_MAX_FILES_PER_LINE]:
                shared[old] += len(line)
        weight = sum(map(len, lines))
        scores = {old: size / max(weight, weights[old]) for old, size in shared.most_common(_MAX_FILES_PER_LINE)}
        scores |= dict.fromkeys(by_content.get(_identity(path, content), ()), 2.0)
        name = posixpath.basename(path)
        ranked += [
            (-score, posixpath.basename(old) != name, path, old) for old, score in scores.items() if score >= 0.5
        ]
    pairs: dict[str, str] = {}
    used = set()
    for _, _, path, old in sorted(ranked):
        if path not in pairs and old not in used:
            pairs[path] = old
            used.add(old)
    return pairs


def _identity(path: str, content: bytes) -> bytes | str:
    """A key that equal files share. All empty files are equal, so for them it is the name."""
    return content or posixpath.basename(path)


def _lines(content: bytes) -> set[bytes]:
    """The distinct lines, without NULs, so that text in UTF-16 matches the same text in UTF-8."""
    return {line.strip() for line in content.replace(b"\0", b"").splitlines()} - {b""}
