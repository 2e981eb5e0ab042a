"""What a tree's own `.gitignore` and `.gitattributes` files say, whatever has since been written to a copy of it."""

import os
import posixpath
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from touchstone.core.errors import TouchstoneError
from touchstone.core.patches.risk import EXECUTABLE, FILE
from touchstone.system.git import Git, complaint
from touchstone.system.mirror import Mirror
from touchstone.system.mirror_repair import scratch_in

_RULE_FILES = (".gitignore", ".gitattributes")
_ATTRIBUTES = ("filter", "ident", "working-tree-encoding", "text", "eol", "crlf")


@dataclass(frozen=True)
class TreeRules:
    git: Git
    has_attributes: bool

    def ignoring(self, paths: Collection[str]) -> dict[str, str]:
        """The pattern that ignores each of the paths that are ignored."""
        # With "./" in front, a name that starts with a colon is not taken for pathspec magic.
        asked = _listed([f"./{path}" for path in paths])
        done = self.git.attempt("check-ignore", "--no-index", "--verbose", "-z", "--stdin", stdin=asked)
        if done.code not in (0, 1):
            raise TouchstoneError("git-failed", f"git check-ignore failed: {complaint(done)}")
        fields = os.fsdecode(done.stdout).split("\0")[:-1]
        return {path[2:]: rule for rule, path in zip(fields[2::4], fields[3::4], strict=True) if rule[0] != "!"}

    def attributes(self, paths: Collection[str]) -> dict[str, dict[str, str]]:
        """For each path, the git attributes that make its stored form differ from its checked-out form."""
        found: dict[str, dict[str, str]] = {path: {} for path in paths}
        if not (paths and self.has_attributes):
            return found
        answer = self.git.raw("check-attr", "-z", "--stdin", *_ATTRIBUTES, stdin=_listed(paths))
        fields = os.fsdecode(answer).split("\0")[:-1]
        for path, name, value in zip(fields[::3], fields[1::3], fields[2::3], strict=True):
            if value not in ("unspecified", "unset"):
                found[path][name] = value
        return found

    def store(self, path: str, content: bytes) -> str | None:
        """The object that `git add` would make of it; None if the content is not in the path's encoding."""
        done = self.git.attempt("hash-object", "-w", "--stdin", f"--path={path}", stdin=content)
        return done.stdout.decode().strip() if done.ok else None


@contextmanager
def rules_of(mirror: Mirror, tree: str) -> Iterator[TreeRules]:
    """Yields the tree's rules, by showing git a folder that holds its rule files and nothing else."""
    objects = {
        path: entry.split()[1]
        for path, entry in mirror.files(tree).items()
        if path.endswith(_RULE_FILES) and posixpath.basename(path) in _RULE_FILES
        if entry.startswith((FILE, EXECUTABLE)) and not {"", ".."} & set(path.split("/"))
    }
    contents = mirror.read_objects(set(objects.values()))
    with scratch_in(mirror.folder) as scratch:
        folder = Path(scratch, "rules")
        folder.mkdir()
        for path, name in objects.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(contents[name])
        git = replace(mirror.git, folder=folder)
        git = git.with_variables(GIT_WORK_TREE=folder, GIT_INDEX_FILE=Path(scratch, "index"))
        in_tree = any(path.endswith(".gitattributes") for path in objects)
        yield TreeRules(git, in_tree or (mirror.folder / "info/attributes").exists())


def _listed(paths: Collection[str]) -> bytes:
    return os.fsencode("".join(f"{path}\0" for path in paths))
