"""Where each member's repository is: a checkout on this machine, or an address."""

import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from touchstone.config.checks.faults import Fault, credential_faults, quoted, suggest
from touchstone.config.checks.typecheck import typecheck
from touchstone.config.clone_address import is_on_disk, path_of
from touchstone.config.files import FolderFiles, expand_home
from touchstone.config.toml.document import Data, Document, parse, table
from touchstone.core.errors import ConfigError, Problem
from touchstone.fleet.project.schema import CheckoutsFile

_WAYS = ("path", "checkout", "url")


class Place(NamedTuple):
    checkout: Path | None = None
    url: str | None = None
    files: FolderFiles | None = None
    """The checkout's files, if its folder exists."""


def read_document(path: Path, option: str) -> Document:
    content = FolderFiles(path.parent).read(f"./{path.name}")
    if content is None:
        message = f"there is no such file; create it, or name another with {option}"
        raise ConfigError([Problem("config-missing", message, path=str(path))])
    return parse(content, str(path))


def checkouts_faults(document: Document) -> Iterator[Fault]:
    yield from credential_faults(document, by_name=False)
    yield from (fault.within(document) for fault in typecheck(CheckoutsFile, document.data)[1])
    for name, path in table(document.data.get("checkouts")).items():
        if isinstance(path, str) and not Path(expand_home(path)).is_absolute():
            message = 'this path must be absolute; start it with "/" or "~/"'
            yield Fault("invalid-value", ("checkouts", name), message, document=document)


class Places:
    """Locates members one by one, and notes what is wrong in `faults`."""

    def __init__(self, project: Document, folder: Path, checkouts: Document | None) -> None:
        self.faults: list[Fault] = []
        self._project = project
        self._folder = folder
        self._checkouts = checkouts
        self._owners: dict[str, str] = {}
        self._real_parent = cache(os.path.realpath)

    def locate(self, slug: str, entry: Data) -> Place:
        ways = [way for way in _WAYS if way in entry]
        if len(ways) != 1:
            found = f"it has {' and '.join(ways)}" if ways else "it does not say where the repository is"
            self._note(Fault("member-place", (slug,), f"{found}; set exactly one of path, checkout and url"))
            return Place()
        way, written = ways[0], entry[ways[0]]
        if way == "checkout" and _is_text(written):
            written = self._mapped(slug, written)
        if not _is_text(written):
            return Place()
        if way == "url":
            return Place(url=self._address(slug, written))
        return self._checkout(slug, way, written)

    def _mapped(self, slug: str, name: str) -> object:
        known = table(self._checkouts.data.get("checkouts")) if self._checkouts else {}
        if name not in known:
            fix = f"add it to {self._checkouts.path}" if self._checkouts else "map it with --checkouts FILE"
            message = f"unknown checkout {quoted(name)}{suggest(name, known, fix)}"
            self._note(Fault("unknown-checkout", (slug, "checkout"), message))
        return known.get(name)

    def _address(self, slug: str, url: str) -> str:
        return self._claim(slug, "url", path_of(url)) if is_on_disk(url) else url

    def _checkout(self, slug: str, way: str, written: str) -> Place:
        if "://" in written or written.startswith("git@"):
            self._note(Fault("member-place", (slug, way), "this is an address, not a folder; set url instead"))
            return Place()
        folder = self._claim(slug, way, written)
        if not (exists := os.path.isdir(folder)):
            message = f"there is no folder {folder}; clone the repository there, or set url instead"
            self._note(Fault("checkout-missing", (slug, way), message, "warning"))
        checkout = Path(folder)
        return Place(checkout, files=FolderFiles(checkout) if exists else None)

    def _claim(self, slug: str, way: str, written: str) -> str:
        parent, name = os.path.split(os.path.join(self._folder, expand_home(written)))
        folder = os.path.normpath(os.path.join(self._real_parent(parent), name))
        if os.path.islink(folder):
            folder = os.path.realpath(folder)
        if (owner := self._owners.setdefault(folder, slug)) != slug:
            message = f"{quoted(owner)} is at {folder} too; give each member its own"
            self._note(Fault("shared-checkout", (slug, way), message))
        return folder

    def _note(self, fault: Fault) -> None:
        self.faults.append(fault.within(self._project, ("member",)))


def _is_text(value: object) -> bool:
    """Whether the value is usable text. The schema check reports any other."""
    return isinstance(value, str) and bool(value.strip()) and "\0" not in value
