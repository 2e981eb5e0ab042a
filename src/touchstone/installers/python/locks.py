"""Reads uv.lock, poetry.lock, pdm.lock and Pipfile.lock as data: versions, hashes and commits."""

import json
import tomllib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from urllib.parse import parse_qs, urlsplit

from packaging.utils import canonicalize_name
from packaging.version import Version

from touchstone.config.toml.document import Data, array, table
from touchstone.core.errors import TouchstoneError
from touchstone.installers.python.requirements import Indexes
from touchstone.stacks.reader import dig, string, strings

LOCKFILES = {"uv": "uv.lock", "poetry": "poetry.lock", "pdm": "pdm.lock", "pip": "Pipfile.lock"}


@dataclass
class Lock:
    path: str = ""
    versions: dict[str, str] = field(default_factory=dict)
    choices: dict[str, list[str]] = field(default_factory=dict)
    """Every version that may apply here. `versions` has the newest."""
    commits: dict[str, tuple[str, str]] = field(default_factory=dict)
    """For a git dependency: the branch or tag that was asked for, and its commit then."""
    archives: dict[str, set[str]] = field(default_factory=dict)
    """For a dependency by address: its hashes."""


def read_lock(path: str, text: str, indexes: Indexes, applies: Callable[[str], bool]) -> Lock:
    """Of several versions of a package, the newest whose marker `applies` counts. Hashes go to `indexes`."""
    lock = Lock(path)
    try:
        for entry in _pipenv_entries(json.loads(text)) if path.endswith("Pipfile.lock") else _entries(text):
            _add(lock, entry, indexes, applies)
    except (ValueError, RecursionError) as error:
        cause = f"{path} cannot be read ({str(error)[:200]}); lock the project again, and commit the result"
        raise TouchstoneError("install-failed", cause) from None
    return lock


def _entries(text: str) -> Iterator[Data]:
    data = tomllib.loads(text)
    for entry in map(table, array(data.get("package"))):
        # Older lockfiles list the files apart from their packages.
        listed, name = table(dig(data, "metadata", "files")), string(entry.get("name"))
        files = entry.get("files") or listed.get(name) or listed.get(f"{name} {entry.get('version')}")
        files = [*array(files), *array(entry.get("wheels")), entry.get("sdist")]
        yield entry | {"hashes": [dig(file, "hash") for file in files]}


def _pipenv_entries(data: object) -> Iterator[Data]:
    for section in (section for name, section in table(data).items() if name != "_meta"):
        for name, entry in table(section).items():
            version = string(dig(entry, "version")).lstrip("=")
            yield table(entry) | {"name": name, "version": version, "revision": dig(entry, "ref"), "ref": ""}


def _add(lock: Lock, entry: Data, indexes: Indexes, applies: Callable[[str], bool]) -> None:
    name, version = canonicalize_name(string(entry.get("name"))), string(entry.get("version"))
    source, hashes = table(entry.get("source")), strings(entry.get("hashes"))
    kinds = {*source, *entry, string(source.get("type"))}
    if "git" in source:
        address = urlsplit(string(source["git"]))
        asked = [values[0] for key, values in parse_qs(address.query).items() if key in ("rev", "tag", "branch")]
        lock.commits[name] = ("".join(asked), address.fragment)
    elif "git" in kinds:
        asked_for = string(source.get("reference") or entry.get("ref"))
        lock.commits[name] = (asked_for, string(source.get("resolved_reference") or entry.get("revision")))
    elif "url" in kinds and "legacy" not in kinds:
        lock.archives[name] = {each.removeprefix("sha256:") for each in hashes if each.startswith("sha256:")}
    elif version and not kinds & {"editable", "virtual", "directory", "path", "file"}:
        indexes.expect(name, version, hashes)
        own = entry.get("markers") or entry.get("marker")
        markers = strings(entry.get("resolution-markers")) or list(map(string, table(own).values() or [own]))
        if any(map(applies, markers)):
            lock.choices.setdefault(name, []).append(version)
            lock.versions[name] = max(lock.choices[name], key=Version)
