"""The difference between a commit and a tree, both in the mirror."""

import os
from collections.abc import Container, Iterable, Iterator
from functools import cached_property

from touchstone.core import limits
from touchstone.core.edits import FilePair, Version
from touchstone.core.errors import Blocked
from touchstone.core.risk import ABSENT, SUBMODULE, SYMLINK, FileChange
from touchstone.system.mirror import Mirror

_MAX_TEXT_BYTES = limits.MIB


def entries_of(mirror: Mirror, tree: str) -> dict[str, str]:
    """Each file's mode and object, by path."""
    rows = (row.partition("\t") for row in mirror.git.paths("ls-tree", "-r", "-z", tree))
    return {path: " ".join(details.split()[::2]) for details, _, path in rows}


class Changes:
    def __init__(self, mirror: Mirror, base: str, tree: str) -> None:
        self._git = mirror.git
        self.base = base
        self.tree = tree

    @classmethod
    def of_patch(cls, mirror: Mirror, base: str, patch: bytes) -> "Changes":
        return cls(mirror, base, mirror.tree_with_patch(base, patch))

    @cached_property
    def files(self) -> list[FileChange]:
        return [
            FileChange(
                path=os.fsencode(path).decode(errors="replace"),
                old_mode=old_mode,
                new_mode=new_mode,
                link_target=self._contents([new]) if new_mode == SYMLINK else None,
            )
            for old_mode, new_mode, _, new, path in self._entries
        ]

    def patch(self) -> bytes:
        patch = self._diff("--binary", "--full-index")
        if len(patch) > limits.PATCH_BYTES:
            size = f"{len(patch) / limits.MIB:.1f} MiB, over the limit of {limits.PATCH_BYTES // limits.MIB} MiB"
            raise Blocked("change-too-large", f"the patch is {size}; ignore build output in .gitignore")
        return patch

    def patch_of(self, paths: Iterable[str]) -> bytes:
        options = ("--patch", "--binary", "--full-index", "--no-renames")
        return self._git.raw("--literal-pathspecs", "diff-tree", *options, self.base, self.tree, "--", *paths)

    def old_text(self, path: str) -> str:
        return self._text(self.base, path)

    def new_text(self, path: str) -> str:
        return self._text(self.tree, path)

    def readable_diff(self) -> str:
        return self._diff().decode(errors="backslashreplace")

    def old_contents(self) -> str:
        return self._contents(old for mode, _, old, _, _ in self._entries if mode not in (ABSENT, SUBMODULE))

    def new_contents(self) -> str:
        return self._contents(new for _, mode, _, new, _ in self._entries if mode not in (ABSENT, SUBMODULE))

    def renames(self) -> dict[str, str]:
        return {old[2]: new[2] for old, new in self._sides() if old[2] != new[2]}

    def pairs(self, only: Container[str] | None = None) -> list[FilePair]:
        """Each changed file before and after, with renames followed. `only` chooses among the old paths."""
        sides = [(old, new) for old, new in self._sides() if only is None or old[2] in only]
        texts = self._texts({name for pair in sides for mode, name, _ in pair if mode not in (ABSENT, SUBMODULE)})

        def version(mode: str, name: str, path: str) -> Version:
            return Version(path, "", b"") if mode == ABSENT else Version(path, f"{mode} {name}", texts.get(name))

        return [FilePair(version(*old), version(*new), created=old[0] == ABSENT) for old, new in sides]

    def _sides(self) -> Iterator[tuple[tuple[str, str, str], tuple[str, str, str]]]:
        """The mode, object and path of each file, before and after."""
        fields = iter(self._git.paths("diff-tree", "-r", "-z", "--find-renames", self.base, self.tree))
        for raw in fields:
            old_mode, new_mode, old, new, status = raw[1:].split()
            path = next(fields)
            yield (old_mode, old, path), (new_mode, new, next(fields) if status.startswith("R") else path)

    def _texts(self, objects: Iterable[str]) -> dict[str, bytes]:
        """The contents of those objects that are text of a size worth comparing."""
        listed = "".join(f"{name}\n" for name in objects).encode()
        rows = self._git.text("cat-file", "--batch-check=%(objectname) %(objectsize)", stdin=listed).splitlines()
        sizes = {name: int(size) for name, size in map(str.split, rows) if int(size) <= _MAX_TEXT_BYTES}
        output = self._git.raw("cat-file", "--batch=", stdin="".join(f"{name}\n" for name in sizes).encode())
        texts, at = {}, 0
        for name, size in sizes.items():
            texts[name] = output[at + 1 : at + 1 + size]
            at += size + 2
        return {name: text for name, text in texts.items() if b"\0" not in text}

    @cached_property
    def _entries(self) -> list[tuple[str, ...]]:
        """For each file: its old and new mode, its old and new object, and its path."""
        fields = self._git.paths("diff-tree", "-r", "-z", "--no-renames", self.base, self.tree)
        return [(*raw[1:].split()[:4], path) for raw, path in zip(fields[::2], fields[1::2], strict=True)]

    def _text(self, tree: str, path: str) -> str:
        """Empty where there is no such file."""
        return self._git.attempt("cat-file", "blob", f"{tree}:{path}").stdout.decode("utf-8-sig", errors="replace")

    def _diff(self, *options: str) -> bytes:
        return self._git.raw("diff-tree", "--patch", "--find-renames", *options, self.base, self.tree)

    def _contents(self, objects: Iterable[str]) -> str:
        listed = "".join(f"{name}\n" for name in objects).encode()
        return self._git.raw("cat-file", "--batch=", stdin=listed).decode(errors="replace").strip("\n")
