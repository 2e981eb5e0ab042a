"""Reads a loop's brief as commits have it. Old configurations need not load today, so only the one key is read."""

import posixpath
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from touchstone.briefs.text import Brief, LoopBrief
from touchstone.config.files import BUILTIN, BUILTIN_BRIEFS, LEAD_BRIEF, CommitFiles, link_paths
from touchstone.config.layers import merge
from touchstone.config.toml.document import Data, parse, plain_text, table
from touchstone.core.errors import ConfigError
from touchstone.system.git import Git, work_tree_root

MOST_COMMITS = 200


class Commit(NamedTuple):
    id: str
    at: str
    subject: str


@dataclass(frozen=True)
class Commits:
    """`config_path` is the configuration's path in the repository that `git` reads."""

    brief: LoopBrief
    git: Git
    config_path: str
    _read: dict[tuple[str, str], bytes | None] = field(default_factory=dict, compare=False)

    def path_of(self, name: str) -> str:
        return posixpath.normpath(posixpath.join(posixpath.dirname(self.config_path), name))

    def brief_at(self, commit: str) -> tuple[str, Brief] | None:
        """How the commit names the loop's brief, and the brief. None if it has none that can be read."""
        with suppress(ConfigError):
            reference = self._reference_at(commit)
            if reference and reference.startswith(BUILTIN):
                is_known = reference.removeprefix(BUILTIN) in BUILTIN_BRIEFS
                return (reference, self.brief.built_in(reference)) if is_known else None
            if reference and (content := self._file(commit, self.path_of(reference))):
                return reference, Brief(plain_text(content, reference))
        return None

    def changes(self, tip: str) -> list[tuple[Commit, str, Brief]]:
        """Each commit that gave the loop another brief, oldest first."""
        config = self.brief.loop.config
        paths = {self.path_of(layer.name) for layer in config.stack.layers if layer.kind in ("repository", "fragment")}
        named = (self.brief_at(commit.id) for commit in self._touching(tip, paths))
        paths |= {self.path_of(name) for name, brief in filter(None, named) if not brief.builtin}
        paths |= set(link_paths(config.files, self.config_path, sorted(paths)))
        found: list[tuple[Commit, str, Brief]] = []
        for commit in reversed(list(self._touching(tip, paths))):
            if (then := self.brief_at(commit.id)) and not (found and found[-1][2].text == then[1].text):
                found.append((commit, *then))
        return found

    def _touching(self, tip: str, paths: set[str]) -> Iterator[Commit]:
        inside: Sequence[str] = [f":(top,literal){path}" for path in sorted(paths) if _is_inside(path)]
        options = ("-z", "--first-parent", "--no-show-signature", f"--max-count={MOST_COMMITS}", "--format=%H %cI %s")
        for row in self.git.raw("log", *options, tip, "--", *inside).decode(errors="replace").split("\0")[:-1]:
            yield Commit(*row.split(" ", 2))

    def _reference_at(self, commit: str) -> str | None:
        data = self._data(commit, self.config_path)
        if isinstance(fragment := data.get("extends"), str):
            data = merge(self._data(commit, self.path_of(fragment)), data)
        loop = table(table(data.get("loop")).get(self.brief.loop.name))
        reference = loop.get("brief", LEAD_BRIEF if loop.get("source") else None)
        return reference if isinstance(reference, str) else None

    def _data(self, commit: str, path: str) -> Data:
        return parse(content, path).data if (content := self._file(commit, path)) else {}

    def _file(self, commit: str, path: str) -> bytes | None:
        if (commit, path) not in self._read and _is_inside(path):
            asked = f"{commit}:{path}\n".encode()
            answer = self.git.raw("cat-file", "--batch=%(objecttype)", "--follow-symlinks", stdin=asked)
            kind, _, content = answer.partition(b"\n")
            self._read[commit, path] = content[:-1] if kind == b"blob" else None
        return self._read.get((commit, path))


def own_changes(brief: LoopBrief) -> list[tuple[Commit, str, Brief]]:
    """From where the configuration was read: a container's default branch, or the checkout that holds the file."""
    files, name = brief.loop.config.files, brief.loop.config.own.name
    if isinstance(files, CommitFiles):
        return Commits(brief, files.mirror.git, name).changes(files.commit)
    folder = Path(files.describe(".")).resolve()
    root = work_tree_root(folder)
    if root is None or not Git(root).optional("rev-parse", "--verify", "--quiet", "HEAD"):
        return []
    return Commits(brief, Git(root), (folder / name).relative_to(root).as_posix()).changes("HEAD")


def _is_inside(path: str) -> bool:
    return path.isprintable() and not f"{path}/".startswith(("/", "../"))
