"""Reads what the project file adds to each member's container image. None of it is sent to the repositories."""

import posixpath
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from touchstone.config.checks.faults import Fault, quoted
from touchstone.config.checks.typecheck import typecheck
from touchstone.config.toml.document import Data, Document, table
from touchstone.config.toml.lines import Key
from touchstone.fleet.project.schema import ImageEntry

_FROM = re.compile(r"^[ \t]*FROM[ \t]+(?:--\S+[ \t]+)*(\S+)(?:[ \t]+AS[ \t]+\S+)?[ \t]*$", re.IGNORECASE | re.MULTILINE)
_BUILT = {"packages", "dockerfile", "files"}


class Dockerfile(NamedTuple):
    """A user's Dockerfile. `preamble` comes before the first FROM; `files` are those that it may copy."""

    preamble: str
    stages: str
    files: tuple[tuple[str, bytes], ...] = ()


class Toolchain(NamedTuple):
    """What a member's image adds to the base image. `prebuilt` names an image to use instead of building one.

    With `automatic`, the image also gets what the repository is found to need.
    """

    packages: tuple[str, ...] = ()
    dockerfile: Dockerfile | None = None
    prebuilt: str | None = None
    automatic: bool = True


class Toolchains:
    """Gives each member its toolchain, and notes what is wrong in `faults`."""

    def __init__(self, project: Document, folder: Path) -> None:
        self._project, self._folder = project, folder.resolve()
        self.faults = list(self._misplaced(("defaults",), project.data.get("defaults"), "[image]"))
        shared = {key: value for key, value in table(project.data.get("image")).items() if key != "registry"}
        self._shared = self._read(("image",), shared) or Toolchain()

    def of(self, slug: str, entry: Data) -> Toolchain:
        self.faults += self._misplaced(
            ("member", slug, "overrides"), entry.get("overrides"), f'[member."{slug}".image]'
        )
        data = table(entry.get("image"))
        own = self._read(("member", slug, "image"), data)
        if own is None or own.prebuilt:
            return own or self._shared
        packages = tuple(sorted({*self._shared.packages, *own.packages}))
        automatic = (own if "toolchains" in data else self._shared).automatic
        return Toolchain(packages, own.dockerfile or self._shared.dockerfile, automatic=automatic)

    def _misplaced(self, key: Key, settings: object, home: str) -> Iterator[Fault]:
        if "image" in table(settings):
            message = f"an image is not a repository's setting; move this to {home}"
            yield Fault("misplaced-image", (*key, "image"), message, document=self._project)

    def _read(self, key: Key, data: Data) -> Toolchain | None:
        """One `image` table's toolchain. None if it is empty or has a type error, which the schema check reports."""
        entry = typecheck(ImageEntry, data)[0] if data else None
        if entry is None:
            return None
        if entry.name and _BUILT & data.keys():
            self._note((*key, "name"), "a prebuilt image is used as it is; keep either this or what would be built")
        elif entry.files and not entry.dockerfile:
            self._note((*key, "files"), 'only a Dockerfile can copy these; set "dockerfile" beside them')
        dockerfile = self._dockerfile(key, entry.dockerfile, entry.files) if entry.dockerfile else None
        return Toolchain(tuple(sorted(set(entry.packages))), dockerfile, entry.name, entry.toolchains)

    def _dockerfile(self, key: Key, name: str, names: list[str]) -> Dockerfile | None:
        files = {}
        for index, each in enumerate(names):
            try:
                files[posixpath.normpath(each)] = self._file(each).read_bytes()
            except (OSError, ValueError) as error:
                self._note((*key, "files", index), _explain(each, error))
        try:
            return Dockerfile(*_split(self._file(name).read_text("utf-8-sig")), tuple(sorted(files.items())))
        except (OSError, ValueError) as error:
            self._note((*key, "dockerfile"), _explain(name, error))
            return None

    def _file(self, name: str) -> Path:
        file = (self._folder / name).resolve()
        if name.startswith("/") or ".." in name.split("/") or not file.is_relative_to(self._folder):
            raise ValueError('must be inside the project file\'s folder, and named from there without ".."')
        if "secrets" in (*Path(name).parts[:-1], *file.relative_to(self._folder).parts[:-1]):
            raise ValueError("is in a secrets folder, and agents can read an image; leave it out")
        if not file.is_file():
            raise ValueError("is not a file; give a file's path, relative to the project file")
        return file

    def _note(self, key: Key, message: str) -> None:
        self.faults.append(Fault("invalid-image", key, message, document=self._project))


def _split(text: str) -> tuple[str, str]:
    starts = list(_FROM.finditer(text))
    if not starts or starts[-1][1] != "touchstone":
        fix = 'start its last stage with "FROM touchstone" on one line, with no tag or comment'
        raise ValueError(f"must build on Touchstone's image; {fix}")
    instructions = [line for line in map(str.strip, text.splitlines()) if line and not line.startswith("#")]
    if instructions[-1].endswith("\\"):
        raise ValueError("ends in a backslash; finish its last instruction")
    return text[: starts[0].start()].strip(), text[starts[0].start() :].strip()


def _explain(name: str, error: OSError | ValueError) -> str:
    if isinstance(error, UnicodeDecodeError):
        return f"{quoted(name)} is not UTF-8; save it as UTF-8"
    return f"{quoted(name)} {f'cannot be read: {error.strerror}' if isinstance(error, OSError) else error}"
