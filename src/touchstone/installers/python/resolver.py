"""Chooses versions with uv, and never lets it build.

uv may use only wheels. For a package that has none, it is told the metadata instead, so that it picks a version and
gives the address of the source. That is built apart, and the resolution is repeated with what the build reports.
"""

import re
import tomllib
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import tomlkit
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name, canonicalize_version
from packaging.version import Version

from touchstone.config.toml.document import Data, array, table
from touchstone.core.errors import TouchstoneError
from touchstone.installers.python.locks import Lock
from touchstone.installers.python.requirements import NEVER, CannotInstall, Indexes, Need, names_in, without_password
from touchstone.installers.python.steps import Steps, end_of, new_folder, write
from touchstone.installers.python.tables import chosen_range
from touchstone.stacks.reader import dig

_LACKS_WHEELS = re.compile(r"Wheels are required for `([\w.-]+)`|([\w.-]+)\S* ha(?:s|ve) no (?:usable )?wheels")
_MOST_ROUNDS = 200


@dataclass(frozen=True)
class Metadata:
    name: str
    version: str
    requires: tuple[str, ...]
    extras: tuple[str, ...]


@dataclass(frozen=True)
class Wheel:
    file: Path
    metadata: Metadata


Packages = dict[str, Data]
"""The entries of a pylock.toml, by name."""


@dataclass
class _Attempt:
    """`pins` are dropped one by one where they conflict. `provided` are the names that come from no index."""

    needs: Sequence[Need]
    provided: Collection[str]
    pins: dict[str, str]
    from_source: set[str] = field(default_factory=set)


@dataclass
class Resolver:
    """`build` takes the entry of a package that has only its source."""

    steps: Steps
    indexes: Indexes
    lock: Lock
    build: Callable[[Data], Wheel]
    _built: dict[tuple[str, str], Wheel] = field(default_factory=dict)
    _unbuilt: dict[str, CannotInstall] = field(default_factory=dict)

    def resolve(self, needs: Sequence[Need], provided: Collection[str]) -> tuple[Packages, list[Wheel]]:
        """The packages that have wheels, and the wheels that were built for the others."""
        if not needs:
            return {}, []
        attempt = _Attempt(needs, provided, {k: v for k, v in self.lock.versions.items() if k not in provided})
        self._pin_newest(attempt)
        for _ in range(_MOST_ROUNDS):
            found = self._compile(attempt)
            if isinstance(found, str):
                self._loosen(attempt, found)
            elif self._has_all_built(attempt, found):
                built = [self._built[name, each["version"]] for name, each in found.items() if not each["wheels"]]
                return {name: each for name, each in found.items() if each["wheels"]}, built
        raise CannotInstall(f"no versions were found in {_MOST_ROUNDS} attempts; pin those that have no wheels")

    def install(self, environment: Path, packages: Packages, wheels: Sequence[Wheel]) -> None:
        """Makes the environment and fills it in one step, after which no step with the network may use it."""
        folder = self._project({})
        done = self.steps.uv(folder, "venv", "--no-project", "--python", self.steps.python, str(environment))
        entries = [{k: v for k, v in each.items() if k in ("name", "version", "wheels")} for each in packages.values()]
        entries += [{"name": each.metadata.name, "archive": {"path": str(each.file), "hashes": {}}} for each in wheels]
        if done.ok and entries:
            lock = {"lock-version": "1.0", "created-by": "touchstone", "packages": entries}
            write(folder / "pylock.toml", tomlkit.dumps(lock))
            done = self.steps.uv(folder, "pip", "install", "--no-build", "-p", str(environment), "-r", "pylock.toml")
        if not done.ok:
            raise TouchstoneError("install-failed", f"the Python packages could not be installed:\n{end_of(done)}")

    def _pin_newest(self, attempt: _Attempt) -> None:
        """Limited to wheels, uv would silently go back to a release that is years old rather than report a source."""
        unlocked = [need for need in attempt.needs if need.name not in attempt.pins]
        names = {need.name for need in unlocked}
        if not all(need.versions.startswith("==") for need in unlocked):
            found = self._compile(_Attempt(unlocked, attempt.provided, {}), only_these=True)
            newest = {} if isinstance(found, str) else {k: v for k, v in found.items() if k in names}
            attempt.pins |= {name: each["version"] for name, each in newest.items() if name not in self._unbuilt}
            attempt.from_source |= {k for k, each in newest.items() if not each["wheels"] and k not in self._unbuilt}

    def _loosen(self, attempt: _Attempt, error: str) -> None:
        lacking = {canonicalize_name(first or second) for first, second in _LACKS_WHEELS.findall(error)}
        pinned = attempt.pins.keys() & set(names_in(error))
        if new := lacking - attempt.from_source - self._unbuilt.keys():
            attempt.from_source |= new
        elif failed := sorted(lacking & self._unbuilt.keys()):
            raise self._unbuilt[failed[0]]
        elif pinned:
            for name in pinned - self.lock.versions.keys() or pinned:
                # A lockfile may have an older version too, for another Python.
                dropped = Version(attempt.pins.pop(name))
                if older := [each for each in self.lock.choices.get(name, ()) if Version(each) < dropped]:
                    attempt.pins[name] = max(older, key=Version)
        else:
            origins = dict.fromkeys(need.origin for need in attempt.needs if need.name in names_in(error))
            raise CannotInstall(
                f"the requirements of {' and '.join(origins) or 'the project'} cannot be met:\n{error[:2_000]}"
            )

    def _has_all_built(self, attempt: _Attempt, found: Packages) -> bool:
        """Builds what `found` lacks. False if it lacked anything, as it must then be resolved again."""
        for entry in found.values():
            self._keep_expected_files(entry)
        lacking = {k: v for k, v in found.items() if not v["wheels"] and (k, v["version"]) not in self._built}
        for name, entry in lacking.items():
            if name in attempt.from_source and self._has_wheels(attempt, name, entry["version"]):
                attempt.from_source.remove(name)
                attempt.pins[name] = entry["version"]
                continue
            try:
                self._built[name, entry["version"]] = self.build(entry)
            except CannotInstall as error:
                self._unbuilt[name] = error
                if name in self.lock.versions or name not in attempt.from_source:
                    raise
                attempt.from_source.remove(name)
                attempt.pins.pop(name, None)
        return not lacking

    def _has_wheels(self, attempt: _Attempt, name: str, version: str) -> bool:
        """Whether this version has wheels. The error that named the package may have been about another version."""
        index = next((need.index for need in attempt.needs if need.name == name), "")
        found = self._compile(_Attempt([Need("", name, f"=={version}", index=index)], (), {}), only_these=True)
        return not isinstance(found, str) and bool(dig(found, name, "wheels"))

    def _keep_expected_files(self, entry: Data) -> None:
        name, version = entry["name"], entry["version"]
        if expected := self.indexes.hashes.get((name, canonicalize_version(version))):
            entry["wheels"] = [each for each in entry["wheels"] if dig(each, "hashes", "sha256") in expected]
            if not entry["wheels"] and dig(entry, "sdist", "hashes", "sha256") not in expected:
                cause = f"no file of {name} {version} has a hash that {self.lock.path or 'its requirement'} lists"
                raise TouchstoneError("install-failed", f"{cause}; find out why it changed, and then lock it again")

    def _compile(self, attempt: _Attempt, *, only_these: bool = False) -> Packages | str:
        """The packages, or why there is no solution. With `only_these`, sources count and dependencies do not."""
        described = {need.name for need in attempt.needs} if only_these else attempt.from_source
        folder = self._project(self._settings(attempt, described), [self._line(need) for need in attempt.needs])
        options = ["--no-deps"] if only_these else ["--only-binary=:all:", *(f"--no-binary={k}" for k in described)]
        output = folder / "pylock.toml"
        arguments = ("pip", "compile", "pyproject.toml", "-o", output.name, "-p", self.steps.python, *options)
        default = {"UV_DEFAULT_INDEX": _usable(self.indexes.default)} if self.indexes.default else {}
        as_of = [f"--exclude-newer={self.indexes.as_of.isoformat()}"] if self.indexes.as_of else []
        done = self.steps.uv(folder, *arguments, *as_of, env=default)
        if as_of and not done.ok and not _LACKS_WHEELS.search(done.output):
            # Many private indexes give no dates.
            done = self.steps.uv(folder, *arguments, env=default)
        if not done.ok and "No solution found" in done.output:
            return without_password(done.output)
        if not done.ok:
            raise TouchstoneError("install-failed", f"the Python requirements could not be resolved:\n{end_of(done)}")
        entries = map(table, array(tomllib.loads(output.read_text("utf-8")).get("packages")))
        return {each["name"]: _with_full_paths(each, folder) for each in entries}

    def _line(self, need: Need) -> str:
        extras = f"[{','.join(need.extras)}]" if need.extras else ""
        return _plain(
            f"{need.name}{extras}{chosen_range(need.versions, self.lock.versions.get(need.name))}", need.origin
        )

    def _settings(self, attempt: _Attempt, described: Collection[str]) -> Data:
        indexes = self.indexes

        def lines(needs: Sequence[Need]) -> list[str]:
            plain = (need for need in needs if need.name and not (need.url or need.path or need.fault))
            wanted = (need for need in plain if need.name not in attempt.provided)
            return [f"{self._line(need)}; {need.marker}" if need.marker else self._line(need) for need in wanted]

        pins = [_plain(f"{name}=={version}", self.lock.path) for name, version in attempt.pins.items()]
        named = {need.name: need.index for need in attempt.needs if need.index}
        titles = {url: f"index-{number}" for number, url in enumerate(dict.fromkeys(named.values()))}
        known = [wheel.metadata for wheel in self._built.values() if wheel.metadata.name in described]
        return {
            "constraint-dependencies": [*lines(indexes.constraints), *pins],
            "override-dependencies": [*lines(indexes.overrides), *(f"{name}; {NEVER}" for name in attempt.provided)],
            "dependency-metadata": [*map(_described, known), *({"name": name} for name in described)],
            "index": [
                *({"url": _usable(url)} for url in dict.fromkeys(indexes.extra) if url not in titles),
                *({"name": k, "url": _usable(url), "explicit": url not in indexes.extra} for url, k in titles.items()),
            ],
            "sources": {name: {"index": titles[url]} for name, url in named.items()},
            "find-links": list(filter(None, map(self._link, dict.fromkeys(indexes.links)))),
            "no-index": indexes.is_off,
            **({"index-strategy": "unsafe-best-match"} if indexes.merges and indexes.extra else {}),
            **({"prerelease": "allow"} if indexes.allows_prereleases else {}),
        }

    def _link(self, place: str) -> str:
        folder, repo = (self.steps.site.repo / place).resolve(), self.steps.site.repo.resolve()
        return place if "://" in place else str(folder) if folder.is_relative_to(repo) and folder.exists() else ""

    def _project(self, settings: Mapping[str, object], lines: Sequence[str] = ()) -> Path:
        """A folder whose pyproject.toml has all of uv's settings, and keeps it from looking further up."""
        folder = new_folder(self.steps.work, "resolution")
        own = {**settings, "allow-insecure-host": self.indexes.insecure_hosts, "workspace": {"members": []}}
        project = {"name": "your-project", "version": "0", "dependencies": list(dict.fromkeys(lines))}
        write(folder / "pyproject.toml", tomlkit.dumps({"project": project, "tool": {"uv": own}}))
        return folder


def _plain(line: str, origin: str) -> str:
    """uv would build what an address or a path points to, so it is given only names and versions."""
    with suppress(InvalidRequirement):
        if not (found := Requirement(line)).url and not found.marker:
            return line
    raise CannotInstall(f'{origin}: "{without_password(line)[:80]}" is not a package and its versions; correct it')


def _usable(url: str) -> str:
    """Without a password that is only a variable's name, as no step has the variable."""
    return re.sub(r"(?<=://)[^/]*\$[^/]*@", "", url)


def _described(metadata: Metadata) -> Data:
    requires = [line for line in metadata.requires if not Requirement(line).url]
    extras = list(metadata.extras)
    return {"name": metadata.name, "version": metadata.version, "requires-dist": requires, "provides-extra": extras}


def _with_full_paths(entry: Data, folder: Path) -> Data:
    for file in map(table, [*entry.setdefault("wheels", []), entry.get("sdist")]):
        if "path" in file:
            file["path"] = str((folder / file["path"]).resolve())
    return entry
