"""The difference between a commit and a tree, both in the mirror."""

import os
from collections.abc import Iterable
from functools import cached_property

from touchstone.core import limits
from touchstone.core.errors import Blocked
from touchstone.core.risk import ABSENT, SUBMODULE, SYMLINK, FileChange
from touchstone.system.mirror import Mirror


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

    def readable_diff(self) -> str:
        return self._diff().decode(errors="backslashreplace")

    def old_contents(self) -> str:
        return self._contents(old for mode, _, old, _, _ in self._entries if mode not in (ABSENT, SUBMODULE))

    def new_contents(self) -> str:
        return self._contents(new for _, mode, _, new, _ in self._entries if mode not in (ABSENT, SUBMODULE))

    @cached_property
    def _entries(self) -> list[tuple[str, ...]]:
        """For each file: its old and new mode, its old and new object, and its path."""
        fields = self._git.paths("diff-tree", "-r", "-z", "--no-renames", self.base, self.tree)
        return [(*raw[1:].split()[:4], path) for raw, path in zip(fields[::2], fields[1::2], strict=True)]

    def _diff(self, *options: str) -> bytes:
        return self._git.raw("diff-tree", "--patch", "--find-renames", *options, self.base, self.tree)

    def _contents(self, objects: Iterable[str]) -> str:
        listed = "".join(f"{name}\n" for name in objects).encode()
        return self._git.raw("cat-file", "--batch=", stdin=listed).decode(errors="replace").strip("\n")
