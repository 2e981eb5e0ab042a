"""The difference between a commit and a tree, both in the mirror."""

import os
from collections.abc import Callable, Container, Iterable, Iterator
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, NamedTuple

from touchstone.core import limits
from touchstone.core.errors import Blocked
from touchstone.core.lazy import LazyModule
from touchstone.core.patches.line_endings import differ_only_in_endings
from touchstone.core.patches.risk import ABSENT, EXECUTABLE, FILE, SUBMODULE, SYMLINK, FileChange
from touchstone.core.patches.written_files import PathFacts, WrittenFile
from touchstone.core.repeats.edits import FilePair, Version, main_edits
from touchstone.core.repeats.fingerprint import encode
from touchstone.system.copies.tree_rules import rules_of
from touchstone.system.mirror import CI_FILE_NOTE, Mirror

if TYPE_CHECKING:
    from touchstone.core.patches import ci_includes
else:
    ci_includes = LazyModule("touchstone.core.patches.ci_includes")

_MAX_TEXT_BYTES = limits.MIB


class _Side(NamedTuple):
    """A file before or after the change. `name` is its git object id."""

    mode: str
    name: str
    path: str

    @property
    def has_content(self) -> bool:
        return self.mode not in (ABSENT, SUBMODULE)


class Changes:
    def __init__(self, mirror: Mirror, base: str, tree: str) -> None:
        self._mirror, self._git = mirror, mirror.git
        self.base = base
        self.tree = tree

    @staticmethod
    @lru_cache(maxsize=1)
    def of_patch(mirror: Mirror, base: str, patch: bytes) -> "Changes":
        """The changes that `patch` makes to `base`. Cached, as every phase and stage asks about the same patch."""
        return Changes.between(mirror, base, mirror.tree_with_patch(base, patch))

    @staticmethod
    @lru_cache(maxsize=1)
    def between(mirror: Mirror, base: str, tree: str) -> "Changes":
        """The changes from `base` to `tree`. Cached, so that a run reads them from git only once."""
        return Changes(mirror, base, tree)

    @cached_property
    def files(self) -> list[FileChange]:
        return [
            FileChange(
                path=path,
                old_mode=old.mode,
                new_mode=new.mode,
                link_target=self._contents([new]) if new.mode == SYMLINK else None,
                is_included_by_ci=path.lower().endswith((".yml", ".yaml")) and self._is_included_by_ci(path),
            )
            for path, old, new in self._entries
        ]

    @cached_property
    def _is_included_by_ci(self) -> Callable[[str], bool]:
        """Read from the base, as a change can include a new file only by editing one that is included already."""
        mirror, note = self._mirror, self._mirror.folder / CI_FILE_NOTE
        named = note.read_text() if note.exists() else ""
        roots = [".gitlab-ci.yml", *filter(None, [named])]
        return ci_includes.included(
            roots, mirror.files(self.base), lambda path: mirror.read_file(self.base, path) or b""
        )

    def patch(self) -> bytes:
        patch = self._diff("--binary", "--full-index")
        if len(patch) > limits.PATCH_BYTES:
            size = f"{len(patch) / limits.MIB:.1f} MiB, over the limit of {limits.PATCH_BYTES // limits.MIB} MiB"
            raise Blocked("change-too-large", f"the patch is {size}; ignore build output in .gitignore")
        return patch

    def patch_of(self, paths: Iterable[str]) -> bytes:
        options = ("--patch", "--binary", "--full-index", "--no-renames")
        chosen = set(paths)
        names = (old.path for path, old, _ in self._entries if path in chosen)
        return self._git.raw("--literal-pathspecs", "diff-tree", *options, self.base, self.tree, "--", *names)

    def old_text(self, path: str) -> str:
        """The text that a changed file had before; empty if it did not exist."""
        return self._text(self._by_path[path][0])

    def new_text(self, path: str) -> str:
        return self._text(self._by_path[path][1])

    def with_flipped_endings(self) -> list[str]:
        """The files in which only line endings changed."""
        edited = ((path, old, new) for path, old, new in self._entries if old.has_content and new.has_content)
        return [p for p, old, new in edited if differ_only_in_endings(self._blobs[old.name], self._blobs[new.name])]

    @cached_property
    def written(self) -> list[WrittenFile]:
        """The regular files with a new content or path, each with its git filter and whether it is ignored."""
        sides = [(old, new) for old, new in self._sides if new.mode in (FILE, EXECUTABLE)]
        sides = [(old, new) for old, new in sides if (old.name, old.path) != (new.name, new.path)]
        paths = {side.path for pair in sides for side in pair}
        if not paths:
            return []
        with rules_of(self._mirror, self.tree) as rules:
            attributes = rules.attributes(paths)
            ignored = (
                rules.ignoring(paths) if any(old.mode == ABSENT or old.path != new.path for old, new in sides) else {}
            )

        def facts(side: _Side) -> PathFacts:
            return PathFacts(_as_text(side.path), attributes[side.path].get("filter"), side.path in ignored)

        return [
            WrittenFile(
                facts(old) if old.has_content else None, facts(new), self._blobs[new.name], old.name == new.name
            )
            for old, new in sides
        ]

    def readable_diff(self) -> str:
        return self._diff().decode(errors="backslashreplace")

    def old_contents(self) -> str:
        return self._contents(old for _, old, _ in self._entries)

    def new_contents(self) -> str:
        return self._contents(new for _, _, new in self._entries)

    def renames(self) -> dict[str, str]:
        return {old.path: new.path for old, new in self._sides if old.path != new.path}

    def pairs(self, only: Container[str] | None = None) -> list[FilePair]:
        """Each changed file before and after, with renames followed. `only` chooses among the old paths."""
        sides = [(old, new) for old, new in self._sides if only is None or old.path in only]
        if only is None:
            blobs = self._blobs
        else:
            blobs = self._mirror.read_objects(
                self._small({side.name for pair in sides for side in pair if side.has_content})
            )
        texts = {name: blob for name, blob in blobs.items() if len(blob) <= _MAX_TEXT_BYTES and b"\0" not in blob}

        def version(side: _Side) -> Version:
            if side.mode == ABSENT:
                return Version(side.path, "", b"")
            return Version(side.path, f"{side.mode} {side.name}", texts.get(side.name))

        return [FilePair(version(old), version(new), created=old.mode == ABSENT) for old, new in sides]

    @cached_property
    def _sides(self) -> list[tuple[_Side, _Side]]:
        """Each changed file before and after, with renames followed."""
        return list(self._compare("--find-renames"))

    def _compare(self, renames: str) -> Iterator[tuple[_Side, _Side]]:
        fields = iter(self._git.paths("diff-tree", "-r", "-z", renames, self.base, self.tree))
        for raw in fields:
            old_mode, new_mode, old, new, status = raw[1:].split()
            path = next(fields)
            yield _Side(old_mode, old, path), _Side(new_mode, new, next(fields) if status.startswith("R") else path)

    @cached_property
    def _entries(self) -> list[tuple[str, _Side, _Side]]:
        """Each file's path as text, and the file before and after. A rename is a removal and an addition."""
        has_renames = any(old.path != new.path for old, new in self._sides)
        sides = self._compare("--no-renames") if has_renames else self._sides
        return [(_as_text(old.path), old, new) for old, new in sides]

    @cached_property
    def _by_path(self) -> dict[str, tuple[_Side, _Side]]:
        return {path: (old, new) for path, old, new in self._entries}

    @cached_property
    def _blobs(self) -> dict[str, bytes]:
        return self._mirror.read_objects({side.name for _, *pair in self._entries for side in pair if side.has_content})

    def _small(self, objects: Iterable[str]) -> list[str]:
        """The objects that are small enough to read as text. Other people's changes have no size limit."""
        listed = "".join(f"{name}\n" for name in objects).encode()
        rows = self._git.text("cat-file", "--batch-check=%(objectname) %(objectsize)", stdin=listed).splitlines()
        return [name for name, size in map(str.split, rows) if int(size) <= _MAX_TEXT_BYTES]

    def _text(self, side: _Side) -> str:
        return self._blobs.get(side.name, b"").decode("utf-8-sig", errors="replace")

    def _contents(self, sides: Iterable[_Side]) -> str:
        return b"\n".join(self._blobs[side.name] for side in sides if side.has_content).decode(errors="replace")

    def _diff(self, *options: str) -> bytes:
        return self._git.raw("diff-tree", "--patch", "--find-renames", *options, self.base, self.tree)


def _as_text(path: str) -> str:
    return os.fsencode(path).decode(errors="replace")


def fingerprint_of(changes: Changes) -> str:
    return encode(main_edits(changes.pairs()))
