"""Briefs and pipelines that lie beside the project file and are copied to members. A loop names one `fleet:<path>`."""

import hashlib
import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from touchstone.config.checks.faults import Fault, quoted
from touchstone.config.files import Files, FolderFiles, review_brief_path
from touchstone.config.layers import Layer, Stack
from touchstone.config.phases.loader import DEFAULT_PIPELINE, pipeline_paths
from touchstone.config.toml.document import plain_text, table
from touchstone.core import credentials
from touchstone.core.errors import ConfigError, Problem

_PREFIX = "fleet:"
# These replace a faulty file, so that its fault is not reported again for each member.
_FALLBACKS = {"brief": "builtin:code-audit", "pipeline": DEFAULT_PIPELINE}
FOLDER = ".touchstone/fleet/"
LISTED_FILE = re.compile(r"^# Comes with (.+) \(([0-9a-f]{12})\)\r?$", re.MULTILINE)
"""A line of a fragment that gives a shared file's path and digest."""


def short_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]


@dataclass(frozen=True)
class Delivery:
    """The shared files that one member gets. `contents` go by path in the member; `source` is the project's folder."""

    contents: Mapping[str, bytes] = field(default_factory=dict)
    source: Path = Path()

    def listing(self) -> bytes:
        """The fragment's last lines, which list each file's digest, so that a changed file changes the fragment."""
        lines = "".join(
            f"# Comes with {path} ({short_digest(self.contents[path])})\n" for path in sorted(self.contents)
        )
        return f"\n{lines}".encode() if lines else b""

    def leftovers(self, fragment: bytes) -> set[str]:
        """Paths to remove: those that the old fragment lists, and any review.md that could be taken for ours."""
        listed = (posixpath.normpath(path) for path, _ in LISTED_FILE.findall(fragment.decode(errors="replace")))
        paths = {*listed, *filter(None, map(review_brief_path, self.contents))}
        return {path for path in paths if path.startswith(FOLDER) and path not in self.contents}


@dataclass(frozen=True)
class DeliveredFiles:
    """A member's files as they are once it is synced. Messages about a shared file name the operator's copy."""

    beneath: Files
    delivery: Delivery

    def read(self, path: str) -> bytes | None:
        name = posixpath.normpath(path)
        return self.delivery.contents.get(name) if name.startswith(FOLDER) else self.beneath.read(path)

    def describe(self, path: str) -> str:
        if path in self.delivery.contents:
            return str(self.delivery.source / path.removeprefix(FOLDER))
        return self.beneath.describe(path)


@dataclass(frozen=True)
class _ProjectFolder:
    """Reads each file once, as text with plain line endings. What lies outside the folder is not found."""

    folder: Path
    contents: dict[str, bytes | None] = field(default_factory=dict)
    refusals: dict[str, ConfigError] = field(default_factory=dict)

    def read(self, path: str) -> bytes | None:
        name = posixpath.normpath(path)
        if name not in self.contents and name not in self.refusals:
            try:
                self.contents[name] = self._clean(name) if self._holds(name) else None
            except ConfigError as error:
                self.refusals[name] = error
        if name in self.refusals:
            raise self.refusals[name]
        return self.contents[name]

    def describe(self, path: str) -> str:
        return str(self.folder / path)

    def _holds(self, name: str) -> bool:
        if not name.isprintable() or {"", "..", ".git"} & set(name.lower().split("/")):
            return False
        file = self.folder / name
        return file.exists() and file.resolve().is_relative_to(self.folder.resolve())

    def _clean(self, name: str) -> bytes | None:
        content = FolderFiles(self.folder).read(f"./{name}")
        if content is None:
            return None
        text = plain_text(content, self.describe(name))
        if credentials.find_credentials(text):
            lines = enumerate(text.split("\n"), 1)
            number = next((number for number, line in lines if credentials.find_credentials(line)), None)
            message = "this looks like a credential, and members would be sent it; remove it and revoke it"
            raise ConfigError([Problem("pasted-credential", message, path=self.describe(name), line=number)])
        return text.encode()


class Library:
    """Reads the shared files. A wrong name is noted in `faults`, and an error inside a file in `problems`."""

    def __init__(self, folder: Path) -> None:
        self.faults: list[Fault] = []
        self.problems: list[Problem] = []
        self._files = _ProjectFolder(folder)
        self._parts: dict[tuple[str, str], dict[str, bytes]] = {}

    def adopt(self, layer: Layer) -> Layer:
        """The layer with each `fleet:` name replaced by the path that the file has in a member."""
        loops = table(layer.data.get("loop"))
        adopted = {
            name: {**loop, key: self._path_in_member(layer, name, key)}
            for name, loop in loops.items()
            for key in _FALLBACKS
            if str(table(loop).get(key)).startswith(_PREFIX)
        }
        return self.adopt(replace(layer, data={**layer.data, "loop": loops | adopted})) if adopted else layer

    def delivery(self, layers: Sequence[Layer]) -> Delivery:
        """The shared files that the loops in these layers name."""
        loops = table(Stack(layers).data.get("loop")) if self._parts else {}
        named = ((key, str(table(loop).get(key))) for loop in loops.values() for key in _FALLBACKS)
        parts = (part for each in named for part in self._parts.get(each, {}).items())
        return Delivery({FOLDER + name: content for name, content in parts}, self._files.folder)

    def _path_in_member(self, layer: Layer, loop: str, key: str) -> str:
        name: str = posixpath.normpath(layer.data["loop"][loop][key].removeprefix(_PREFIX).strip())
        path = FOLDER + name
        try:
            if (key, path) not in self._parts:
                self._parts[key, path] = self._read(key, name)
        except ConfigError as error:
            # A pipeline repeats a brief's error at its own line. Show the original, which names the place to correct.
            refused = [problem for each in self._files.refusals.values() for problem in each.problems]
            self.problems += [*refused, *(p for p in error.problems if all(p.code != r.code for r in refused))]
            return _FALLBACKS[key]
        if self._parts[key, path]:
            return path
        message = f"the project's folder has no file {quoted(name)}; put it there, or correct the path"
        self.faults.append(layer.place(Fault(f"unknown-{key}", ("loop", loop, key), message)))
        return _FALLBACKS[key]

    def _read(self, key: str, name: str) -> dict[str, bytes]:
        """The file and those that it refers to; empty if it is absent."""
        if self._files.read(name) is None:
            return {}
        others = pipeline_paths(self._files, name) if key == "pipeline" else [review_brief_path(name) or name]
        return {path: content for path in (name, *others) if (content := self._files.read(path)) is not None}
