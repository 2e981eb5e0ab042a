"""Makes wheels of what has none, and learns what only a build backend knows. Backends run apart, offline."""

import hashlib
import json
import re
import tomllib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from email.parser import HeaderParser
from functools import cached_property
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit
from zipfile import BadZipFile, ZipFile

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from touchstone.config.toml.document import Data, table
from touchstone.core import limits
from touchstone.core.errors import TouchstoneError
from touchstone.installers.python.locks import Lock
from touchstone.installers.python.project import Backend, Project
from touchstone.installers.python.requirements import CannotInstall, Indexes, Need, parse, without_password
from touchstone.installers.python.resolver import Metadata, Resolver, Wheel
from touchstone.installers.python.steps import Steps, copy, new_folder, text_left
from touchstone.stacks.folders import join
from touchstone.stacks.reader import dig, string, strings

_OLD_SETUPTOOLS = "setuptools<80"
"""It still has pkg_resources, which many an older setup.py imports."""


class Builder:
    def __init__(self, steps: Steps, indexes: Indexes, lock: Lock) -> None:
        self._steps, self._lock = steps, lock
        # A project's constraints and lockfile are not meant for the tools that build it.
        self._tools = Resolver(steps, replace(indexes, constraints=[], overrides=[]), Lock(), self.of_source)
        self._environments: dict[tuple[frozenset[str], Path], Path] = {}
        self._probed: dict[str, tuple[Path, list[str]]] = {}
        self._wheels: dict[str, Wheel | CannotInstall] = {}

    def of_source(self, entry: Data) -> Wheel:
        """`entry` is that of a package in an index."""
        what, source = f"{entry['name']} {entry['version']}", table(entry.get("sdist"))
        place, expected = string(source.get("path") or source.get("url")), string(dig(source, "hashes", "sha256"))
        wheel = self._once(what, place, {expected} - {""})
        if wheel.metadata.name != entry["name"]:
            raise CannotInstall(f"the source of {what} builds another package, {wheel.metadata.name}")
        return Wheel(wheel.file, replace(wheel.metadata, version=entry["version"]))

    def of_place(self, need: Need) -> Wheel:
        """`need` has an address, or the path of an archive or a submodule."""
        place = need.url or str(self._inside(need))
        stated = parse_qs(urlsplit(need.url).fragment).get("sha256", ())
        return self._once(str(need), place, {*stated, *self._lock.archives.get(need.name, ())}, need.name)

    def environment_of(self, project: Project) -> Path:
        """The environment that builds a project of the repository. It is kept, to build it again for a patch."""
        return self._environment(self._probe(project)[1], self._steps.kept, join(project.folder, "pyproject.toml"))

    def metadata_of(self, project: Project) -> Metadata:
        assert project.backend
        (source, _), out = self._probe(project), self._repository / f"metadata-{len(self._probed)}"
        argv = self._steps.hook("metadata", self.environment_of(project), source, out, project.backend)
        self._steps.run_apart(argv, self._repository, described(project))
        return _metadata(text_left(out / "METADATA", self._repository), described(project))

    @cached_property
    def _repository(self) -> Path:
        return self._steps.unpacked(self._steps.site.repo, "the repository")

    def _probe(self, project: Project) -> tuple[Path, list[str]]:
        if project.folder not in self._probed:
            assert project.backend
            source, what = self._repository / "source" / project.folder, described(project)
            lines = self._requirements("editable", project.backend, source, self._repository, what)
            self._probed[project.folder] = source, lines
        return self._probed[project.folder]

    def _inside(self, need: Need) -> Path:
        repo = self._steps.site.repo.resolve()
        place = (repo / need.path).resolve()
        if not place.is_relative_to(repo) or not place.exists():
            raise CannotInstall(f'{need.origin} asks for "{need.path}", which is not in the repository')
        return place

    def _once(self, what: str, place: str, hashes: set[str], name: str = "") -> Wheel:
        if place not in self._wheels:
            self._wheels[place] = CannotInstall(f"{what} has no wheel, and is needed to build itself")
            try:
                self._wheels[place] = self._wheel(what, self._fetched(what, place, hashes, name), place)
            except CannotInstall as error:
                self._wheels[place] = error
        if isinstance(result := self._wheels[place], CannotInstall):
            raise result
        return result

    def _fetched(self, what: str, place: str, hashes: set[str], name: str) -> Path:
        address = urlsplit(place.removeprefix("git+"))
        if place.startswith("git+") or address.scheme == "git":
            path, _, ref = address.path.partition("@")
            asked_for, commit = self._lock.commits.get(name, ("", ""))
            ref = commit if commit and (asked_for in ("", ref) or not ref) else ref
            return self._steps.clone(address._replace(path=path, query="", fragment="").geturl(), unquote(ref))
        if address.scheme in ("http", "https"):
            file_name = re.sub(r"[^\w.+!-]|^\.*$", "_", unquote(address.path.rpartition("/")[2]))
            file, digest = self._steps.download(address._replace(fragment="").geturl(), file_name)
        elif address.scheme in ("", "file"):
            file = self._inside(Need(what, path=unquote(address.path) if address.scheme else place))
            digest = hashlib.sha256(file.read_bytes()).hexdigest() if file.is_file() else ""
        else:
            raise CannotInstall(f"{without_password(place)} is not supported; use git or an archive, over HTTPS")
        if hashes and digest not in hashes:
            cause = f"the file of {what} does not have the expected hash"
            raise TouchstoneError("install-failed", f"{cause}; find out why it changed, and then lock it again")
        return file

    def _wheel(self, what: str, file: Path, place: str) -> Wheel:
        if file.suffix == ".whl":
            return Wheel(file, _metadata(_packed_metadata(file), what))
        folder = self._steps.unpacked(file, what)
        source, out = folder / "source", folder / "out"
        if (
            file.is_file()
            and len(inner := [each for each in source.iterdir() if each.name != "pax_global_header"]) == 1
        ):
            source = inner[0] if inner[0].is_dir() else source
        source /= "".join(parse_qs(urlsplit(place).fragment).get("subdirectory", ())).lstrip("/")
        backend = Backend.of({})
        with suppress(ValueError, RecursionError):
            backend = Backend.of(tomllib.loads(text_left(source / "pyproject.toml", folder)))
        lines = self._requirements("wheel", backend, source, folder, what)
        environment = self._environment(lines, self._steps.work, what)
        self._steps.run_apart(self._steps.hook("wheel", environment, source, out, backend), folder, what)
        built = out / unquote(text_left(out / "wheel.txt", folder)).rpartition("/")[2]
        if built.suffix != ".whl" or not built.is_file() or not built.resolve().is_relative_to(folder.resolve()):
            raise CannotInstall(f"the build of {what} left no wheel")
        built = copy(built, new_folder(self._steps.work, "wheel"))
        return Wheel(built, _metadata(_packed_metadata(built), what))

    def _requirements(self, kind: str, backend: Backend, source: Path, folder: Path, what: str) -> list[str]:
        """What a build needs: all that is declared, and all that the backend then asks for."""
        environment, out = self._environment(backend.requires, self._steps.work, what), folder / "out"
        try:
            self._steps.run_apart(self._steps.hook(f"requires-{kind}", environment, source, out, backend), folder, what)
        except CannotInstall as error:
            if "No module named 'pkg_resources'" not in str(error) or _OLD_SETUPTOOLS in backend.requires:
                raise
            older = replace(backend, requires=(*backend.requires, _OLD_SETUPTOOLS))
            return self._requirements(kind, older, source, folder, what)
        with suppress(ValueError, RecursionError):
            return [*backend.requires, *strings(json.loads(text_left(out / "requires.json", folder)))]
        return list(backend.requires)

    def _environment(self, lines: Sequence[str], parent: Path, what: str) -> Path:
        key = frozenset(lines), parent
        if key not in self._environments:
            needs = [parse(line, f"the build of {what}", ".") for line in lines]
            needs = [need for need in needs if self._steps.applies(need.marker)]
            if fault := next((need.fault for need in needs if need.fault), None):
                raise CannotInstall(fault)
            direct = [self.of_place(need) for need in needs if need.url or need.path]
            more = [parse(line, what, ".") for wheel in direct for line in wheel.metadata.requires]
            needs += [need for need in more if self._steps.applies(need.marker)]
            listed = [need for need in needs if not (need.url or need.path)]
            packages, built = self._tools.resolve(listed, {wheel.metadata.name for wheel in direct})
            environment = new_folder(parent, "build-tools")
            self._tools.install(environment, packages, [*direct, *built])
            self._environments[key] = environment
        return self._environments[key]


def described(project: Project) -> str:
    return "the project" if project.folder == "." else f"the project in {project.folder}"


def _packed_metadata(wheel: Path) -> str:
    with suppress(BadZipFile, OSError, StopIteration), ZipFile(wheel) as archive:
        name = next(each for each in archive.namelist() if re.fullmatch(r"[^/]+\.dist-info/METADATA", each))
        with archive.open(name) as file:
            return file.read(16 * limits.MIB).decode(errors="replace")
    return ""


def _metadata(text: str, what: str) -> Metadata:
    headers = HeaderParser().parsestr(text)
    try:
        name = canonicalize_name(headers.get("Name", ""), validate=True)
        requires = tuple(str(Requirement(line)) for line in headers.get_all("Requires-Dist", []))
        extras = tuple(canonicalize_name(each) for each in headers.get_all("Provides-Extra", []) if each)
        return Metadata(name, str(Version(headers.get("Version", ""))), requires, extras)
    except ValueError as error:
        raise CannotInstall(f"the metadata of {what} is not valid: {str(error)[:200]}") from None
