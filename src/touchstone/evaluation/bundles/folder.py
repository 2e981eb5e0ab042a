"""Reads and writes a run folder or a bundle, which may have come from anyone.

The path that the user typed may lead through links. Below it no link is followed, and only regular files are opened.
"""

import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Literal, TypeVar

from pydantic import BaseModel, ValidationError

from touchstone.evaluation.documents import describe
from touchstone.evaluation.problems import MOST_FAULTS, Diagnostic, Refused

MANIFEST = "MANIFEST.json"
MAX_BYTES = 64 << 20
# A parsed value takes far more memory than its text, and so does each fault, so the size alone bounds neither.
MAX_VALUES, MAX_OBJECTS = 2_000_000, 500_000
MAX_ENTRIES = 200_000
MAX_DEPTH = 32
_FOLDER = os.O_RDONLY | os.O_DIRECTORY
Kind = Literal["file", "folder", "link", "special"]
Model = TypeVar("Model", bound=BaseModel)


@dataclass(frozen=True)
class Folder:
    """Names are relative to `path`, with forward slashes. Every failure to read is a `Refused`."""

    path: Path

    def place(self, name: str) -> str:
        return str(self.path / name)

    def has(self, name: str) -> bool:
        """Also true of a link or a pipe, so that it is refused when read, and not treated as missing."""
        try:
            with self._parent(name) as (parent, last):
                os.lstat(last, dir_fd=parent)
        except (FileNotFoundError, NotADirectoryError):
            return False
        return True

    @property
    def sealed(self) -> bool:
        return self.has(MANIFEST)

    def open(self, name: str, code: str = "bundle_error") -> BinaryIO:
        """For reading. `code` is that of a file which is missing or cannot be read."""
        try:
            with self._parent(name) as (parent, last):
                # Opening a device can itself have an effect, so look first.
                self._require_file(name, os.lstat(last, dir_fd=parent).st_mode)
                handle = os.open(last, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)
        except OSError as error:
            raise self.refusal(code, f"cannot be read: {error.strerror}", name) from error
        return os.fdopen(handle, "rb")

    def read(self, name: str, code: str = "bundle_error", limit: int = MAX_BYTES) -> bytes:
        with self.open(name, code) as file:
            size = os.fstat(file.fileno()).st_size
            if size > limit:
                raise self.refusal(code, f"is over the limit of {limit:,} bytes", name)
            return file.read(size)

    def load(
        self,
        name: str,
        model: type[Model],
        code: str = "bundle_error",
        limit: int = MAX_BYTES,
        values: int = MAX_VALUES,
    ) -> Model:
        """A JSON file that a command wrote."""
        content = self.read(name, code, limit).removeprefix(b"\xef\xbb\xbf")
        objects = content.count(b"{") + content.count(b"[")
        if objects > MAX_OBJECTS or content.count(b",") > values:
            raise self.refusal(code, f"is over the limit of {values:,} values in {MAX_OBJECTS:,} objects", name)
        try:
            return model.model_validate_json(content)
        except ValidationError as error:
            if error.error_count() > MAX_ENTRIES:
                raise self.refusal(
                    code, f"has {error.error_count():,} faults, so it is another kind of file", name
                ) from None
            faults = error.errors(include_input=False)[:MOST_FAULTS]
            raise Refused(*(self.problem(code, describe(fault, model), name) for fault in faults)) from error

    def entries(self) -> dict[str, Kind]:
        """All but the folders, at any depth, in a manifest's order."""
        found: dict[str, Kind] = {}
        waiting, count = [""], 0
        while waiting:
            prefix = waiting.pop()
            for name, kind in self._list(prefix):
                count += 1
                if count > MAX_ENTRIES or name.count("/") > MAX_DEPTH:
                    limits = f"{MAX_ENTRIES:,} files and folders, {MAX_DEPTH} folders deep"
                    raise Refused(Diagnostic("bundle_error", f"is over the limit of {limits}", path=str(self.path)))
                if kind == "folder":
                    waiting.append(f"{name}/")
                else:
                    found[name] = kind
        return dict(sorted(found.items(), key=lambda entry: entry[0].split("/")))

    def require_unsealed(self, name: str = "") -> None:
        """Call it before long work whose result goes here. `write` and `append` call it too."""
        require_unsealed((self.path / name).parent if name else self.path)

    def write(self, name: str, content: bytes) -> Path:
        with self.writing(name) as file:
            file.write(content)
        return self.path / name

    @contextmanager
    def writing(self, name: str) -> Iterator[BinaryIO]:
        """Replaces the file all at once, at the end. A link of that name is replaced, and not written through."""
        with self._parent(name, create=True) as (parent, last):
            unfinished = f".{last}.{secrets.token_hex(4)}"
            handle = os.open(unfinished, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=parent)
            try:
                with os.fdopen(handle, "wb") as file:
                    yield file
                    file.flush()
                    os.fsync(handle)
                os.replace(unfinished, last, src_dir_fd=parent, dst_dir_fd=parent)
            finally:
                with suppress(FileNotFoundError):
                    os.unlink(unfinished, dir_fd=parent)

    def append(self, name: str) -> BinaryIO:
        """Opens a log, and makes it if it is not there."""
        with self._parent(name, create=True) as (parent, last):
            with suppress(FileNotFoundError):
                found = os.lstat(last, dir_fd=parent)
                self._require_file(name, found.st_mode)
                if found.st_nlink > 1:
                    raise self.refusal("bundle_error", "is a hard link, maybe into a bundle; copy it instead", name)
            flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW | os.O_NONBLOCK
            return os.fdopen(os.open(last, flags, 0o666, dir_fd=parent), "ab")

    def problem(self, code: str, message: str, name: str) -> Diagnostic:
        return Diagnostic(code, escaped(message), path=escaped(self.place(name)), subject=name)

    def refusal(self, code: str, message: str, name: str) -> Refused:
        return Refused(self.problem(code, message, name))

    def irregular(self, name: str, kind: Kind) -> Diagnostic:
        if kind == "link":
            return self.problem("symlink", "is a symbolic link, and a bundle holds only regular files", name)
        return self.problem("not_a_file", "is not a regular file, and a bundle holds only those", name)

    def _require_file(self, name: str, mode: int) -> None:
        if (kind := _kind(mode)) != "file":
            raise Refused(self.irregular(name, kind))

    def _list(self, prefix: str) -> Iterator[tuple[str, Kind]]:
        try:
            with self._parent(f"{prefix}any") as (parent, _), os.scandir(parent) as entries:
                for entry in entries:
                    yield prefix + entry.name, _kind(entry.stat(follow_symlinks=False).st_mode)
        except OSError as error:
            raise self.refusal("bundle_error", f"cannot be listed: {error.strerror}", prefix) from error

    @contextmanager
    def _parent(self, name: str, *, create: bool = False) -> Iterator[tuple[int, str]]:
        """The open folder that holds `name`, and the name's last part."""
        if not is_inside(name):
            raise Refused(Diagnostic("bundle_error", f"{name!r} is not a path inside it", path=str(self.path)))
        *folders, last = name.split("/")
        if create:
            self.require_unsealed(name)
            self.path.resolve().mkdir(parents=True, exist_ok=True)
        handle = os.open(self.path.resolve(), _FOLDER)
        try:
            for depth, part in enumerate(folders, 1):
                if create:
                    with suppress(FileExistsError):
                        os.mkdir(part, dir_fd=handle)
                if stat.S_ISLNK(os.lstat(part, dir_fd=handle).st_mode):
                    raise Refused(self.irregular("/".join(folders[:depth]), "link"))
                above, handle = handle, os.open(part, _FOLDER | os.O_NOFOLLOW, dir_fd=handle)
                os.close(above)
            yield handle, last
        finally:
            os.close(handle)


def escaped(text: str) -> str:
    """On one line, with what a terminal would act on or hide spelled out, so that two names never look alike."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def is_inside(name: str) -> bool:
    """Whether it is a relative path with one spelling, which cannot lead out of its folder."""
    return "\0" not in name and not {"", ".", ".."}.intersection(name.split("/"))


def sealed_around(path: Path) -> Path | None:
    """The bundle that `path` is or lies in, once links are followed. The path need not exist."""
    real = Path(os.path.realpath(path))
    if os.path.lexists(real / MANIFEST):
        return real
    return next((folder for folder in real.parents if _has_bundle_manifest(folder)), None)


def require_unsealed(path: Path) -> None:
    """For a file or folder that is about to be written."""
    if bundle := sealed_around(path) or (path.is_symlink() and not path.is_dir() and sealed_around(path.parent)):
        message = f"{bundle} is a sealed bundle, and is never written to; give --out a place outside it"
        raise Refused(Diagnostic("bundle_sealed", message))


def _has_bundle_manifest(folder: Path) -> bool:
    """Other programs have a MANIFEST.json too, and one of those high in the tree must not stop all work below it."""
    if not os.path.lexists(folder / MANIFEST):
        return False
    try:
        content = Folder(folder).read(MANIFEST)
    except Refused:
        return True
    return b'"sealed_utc"' in content


def _kind(mode: int) -> Kind:
    kinds: dict[int, Kind] = {stat.S_IFREG: "file", stat.S_IFDIR: "folder", stat.S_IFLNK: "link"}
    return kinds.get(stat.S_IFMT(mode), "special")
