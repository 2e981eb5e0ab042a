"""What a project's files declare, read without running any of them."""

import codecs
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache

from packaging.utils import canonicalize_name

from touchstone.config.toml.document import Data, array, table
from touchstone.installers.python.locks import LOCKFILES
from touchstone.installers.python.requirements import NEVER, Indexes, Need, names_in, parse
from touchstone.installers.python.tables import need_of, needs_of
from touchstone.ports.installer import SourceFiles
from touchstone.stacks.ecosystems.python import MANIFESTS, workspace_of
from touchstone.stacks.ecosystems.python_requirements import read_metadata, requirements_files, setup_arguments
from touchstone.stacks.folders import ROOT, above, follow, join, matches, parent, relative
from touchstone.stacks.reader import dig, string, strings
from touchstone.stacks.scan import Scan
from touchstone.stacks.tree import MANIFEST_BYTES, Tree, Unreadable
from touchstone.system import process

_LINK_MODE = "120000"


@dataclass(frozen=True)
class Backend:
    """A project's `[build-system]`."""

    requires: tuple[str, ...]
    name: str
    paths: tuple[str, ...]

    @classmethod
    def of(cls, pyproject: Data) -> "Backend":
        system = table(pyproject.get("build-system"))
        name, requires = string(system.get("build-backend")), strings(system.get("requires"))
        has_only_poetry = not system and "project" not in pyproject and dig(pyproject, "tool", "poetry")
        if has_only_poetry or name == "poetry.masonry.api":
            return cls(("poetry-core",), "poetry.core.masonry.api", ())
        if not name:
            return cls((*requires, "setuptools>=40.8"), "setuptools.build_meta:__legacy__", ())
        return cls(tuple(requires), name, tuple(strings(system.get("backend-path"))))


@dataclass
class Project:
    """`groups` are for development. With `is_dynamic`, only its backend knows its name, needs and extras."""

    folder: str
    name: str = ""
    needs: list[Need] = field(default_factory=list)
    extras: dict[str, list[Need]] = field(default_factory=dict)
    groups: dict[str, list[Need]] = field(default_factory=dict)
    usual_groups: list[str] = field(default_factory=list)
    """The groups that its manager installs by default."""
    sources: list[Need] = field(default_factory=list)
    """Where the requirements of these names come from."""
    backend: Backend | None = None
    """None for an application that is no package."""
    must_build: bool = False
    """Whether it says that it is a package, so that a failed build is a fault."""
    is_dynamic: bool = False


class _Files(Tree):
    """A commit's files. As for pip, a link to another of them is followed, and UTF-16 is text."""

    def __init__(self, files: SourceFiles) -> None:
        super().__init__(files.paths)
        self._files = files

    def read(self, path: str, limit: int = MANIFEST_BYTES) -> bytes:
        if self._files.paths[path].startswith(_LINK_MODE):
            path = follow(parent(path), self._files.text(path))
        content = (self._files.mirror.read_file(self._files.commit, path) or b"") if path in self.paths else b""
        if len(content) > limit:
            raise Unreadable(f"it is over the limit of {limit:,} bytes; shorten it")
        is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        return content.decode("utf-16" if is_wide else "utf-8", errors="replace").encode()

    def preload(self, paths: object) -> None:
        """Does nothing: few files are read."""


@dataclass(frozen=True)
class _Commit:
    name: tuple[str, str]
    files: SourceFiles = field(compare=False)


@lru_cache(maxsize=1)
def _scan(commit: _Commit) -> Scan:
    return Scan(_Files(commit.files), (), ())


def scan_of(files: SourceFiles) -> Scan:
    return _scan(_Commit((str(files.mirror.folder), files.commit), files))


def folder_of(manager: str, target: str, files: SourceFiles) -> str:
    """The top of the workspace that the target belongs to, or else the nearest project around it."""
    if target == ROOT:
        return target
    scan = scan_of(files)
    places = (at for at in (target, *above(target)) if scan.tree.has(at, *MANIFESTS) or requirements_files(scan, at))
    folder = next(places, target)
    for owner in above(folder):
        if scan.tree.has(folder, LOCKFILES[manager]):
            break
        if is_member(scan, folder, owner):
            folder = owner
    return folder


def is_member(scan: Scan, folder: str, owner: str) -> bool:
    workspace, path = workspace_of(scan, owner, read_metadata(scan, owner)), relative(folder, owner)
    return matches(workspace.members, path) and not matches(workspace.excluded, path)


def read_project(scan: Scan, folder: str) -> Project:
    path = join(folder, "pyproject.toml")
    data = scan.read.toml(path)
    own, tools, indexes = table(data.get("project")), table(data.get("tool")), _named_indexes(scan, folder)

    def listed(lines: object) -> list[Need]:
        return [parse(line, path, folder) for line in strings(lines)]

    project = Project(folder, canonicalize_name(string(own.get("name") or dig(tools, "poetry", "name"))))
    project.needs = listed(own.get("dependencies"))
    project.extras = {name: listed(lines) for name, lines in _by_name(own.get("optional-dependencies")).items()}
    groups = _by_name(data.get("dependency-groups"))
    project.groups = {name: listed(list(_included(groups, name, set()))) for name in groups}
    older = _by_name(dig(tools, "pdm", "dev-dependencies"))
    for name, lines in [*older.items(), ("dev", dig(tools, "uv", "dev-dependencies"))]:
        project.groups[name] = [*project.groups.get(name, []), *listed(lines)]
    usual = dig(tools, "uv", "default-groups")
    is_all = usual == "all" or scan.tree.has(folder, "pdm.lock", "poetry.lock")
    project.usual_groups = list(project.groups if is_all else [*older, *names_in(" ".join(strings(usual)))])
    for name, entry in table(dig(tools, "uv", "sources")).items():
        project.sources += [need_of(name, table(each), path, indexes) for each in array(entry) or [entry]]
    _add_poetry(project, table(tools.get("poetry")), indexes)
    _add_pipfile(project, scan, indexes)
    _add_build(project, scan, data)
    return project


def _by_name(value: object) -> Data:
    return {canonicalize_name(name): each for name, each in table(value).items()}


def _included(groups: Data, name: str, seen: set[str]) -> Iterator[str]:
    seen.add(name)
    for item in array(groups.get(name)):
        other = canonicalize_name(string(dig(item, "include-group")))
        yield from [item] if isinstance(item, str) else () if other in seen else _included(groups, other, seen)


def _add_poetry(project: Project, poetry: Data, indexes: dict[str, str]) -> None:
    path = join(project.folder, "pyproject.toml")
    main, optional = (needs_of(poetry.get("dependencies"), path, indexes, optional=each) for each in (False, True))
    # Beside standard dependencies, Poetry's table only says where they come from.
    project.sources += [need for need in (*main, *optional) if need.url or need.path or need.index]
    project.needs = project.needs or main
    for name, members in _by_name(poetry.get("extras")).items():
        wanted = {canonicalize_name(member.partition("[")[0]) for member in strings(members)}
        project.extras.setdefault(name, [need for need in optional if need.name in wanted])
    groups = [*_by_name(poetry.get("group")).items(), ("dev", {"dependencies": poetry.get("dev-dependencies")})]
    for name, group in groups:
        project.groups[name] = project.groups.get(name, []) + needs_of(dig(group, "dependencies"), path, indexes)
        project.usual_groups = [each for each in project.usual_groups if each != name]
        project.usual_groups += [] if dig(group, "optional") else [name]
    for name, group in groups:
        for other in names_in(" ".join(strings(dig(group, "include-groups")))):
            project.groups[name] = project.groups[name] + project.groups.get(other, [])


def _add_pipfile(project: Project, scan: Scan, indexes: dict[str, str]) -> None:
    path = join(project.folder, "Pipfile")
    for group, key in (("packages", "packages"), ("dev", "dev-packages")):
        project.groups[group] = project.groups.get(group, []) + needs_of(scan.read.toml(path).get(key), path, indexes)


def _add_build(project: Project, scan: Scan, data: Data) -> None:
    folder, tools = project.folder, table(data.get("tool"))
    script = setup_arguments(scan.read.python(join(folder, "setup.py")))
    settings = scan.read.ini(join(folder, "setup.cfg"))
    has_script = b"setup" in scan.read.source(join(folder, "setup.py")) and not scan.tree.has(folder, "__init__.py")
    has_setup = has_script or bool(script or dig(settings, "metadata", "name"))
    declared = dig(tools, "uv", "package")
    opts_out = False in (declared, dig(tools, "poetry", "package-mode"), dig(tools, "pdm", "distribution"))
    is_uv_application = scan.tree.has(folder, "uv.lock") and not (declared or has_setup or "build-system" in data)
    if not opts_out and not is_uv_application and (project.name or has_setup):
        project.backend = Backend.of(data)
        project.must_build = bool(has_setup or declared or "build-system" in data)
        dynamic = {"dependencies", "optional-dependencies"} & set(strings(dig(data, "project", "dynamic")))
        project.is_dynamic = (bool(dynamic) or "project" not in data) and "poetry" not in project.backend.name
        project.is_dynamic &= "project" in data or has_setup or "poetry" not in tools
    lines = [*script.get("tests_require", ()), *string(dig(settings, "options", "tests_require")).splitlines()]
    if needs := [parse(line, join(folder, "setup.py"), folder) for line in lines if line.strip()]:
        project.groups["tests"] = project.groups.get("tests", []) + needs


def _declared_indexes(scan: Scan, folder: str) -> Iterator[Data]:
    tools = table(scan.read.toml(join(folder, "pyproject.toml")).get("tool"))
    yield from map(table, array(_uv_settings(scan, folder).get("index")))
    for source in map(table, array(dig(tools, "poetry", "source"))):
        priority = source.get("priority", "secondary" if source.get("secondary") else "primary")
        yield source | {"explicit": priority == "explicit", "merges": priority in ("supplemental", "secondary")}
    for source in [*array(dig(tools, "pdm", "source")), *array(scan.read.toml(join(folder, "Pipfile")).get("source"))]:
        yield table(source) | {"default": dig(source, "name") == "pypi", "merges": True}


def _uv_settings(scan: Scan, folder: str) -> Data:
    in_pyproject = table(dig(scan.read.toml(join(folder, "pyproject.toml")), "tool", "uv"))
    return in_pyproject | scan.read.toml(join(folder, "uv.toml"))


def _address(index: Data) -> str:
    """Empty for the index named PyPI if this machine has a mirror, which is then used."""
    mirrors = process.inherited("PIP_INDEX_URL", "UV_DEFAULT_INDEX")
    return "" if string(index.get("name")).lower() == "pypi" and any(mirrors.values()) else string(index.get("url"))


def _named_indexes(scan: Scan, folder: str) -> dict[str, str]:
    return {string(index.get("name")): _address(index) for index in _declared_indexes(scan, folder)}


def read_indexes(scan: Scan, folder: str, manager: str) -> Indexes:
    path, uv = join(folder, "pyproject.toml"), _uv_settings(scan, folder)
    resolution = table(dig(scan.read.toml(path), "tool", "pdm", "resolution"))
    indexes = Indexes(
        default=string(uv.get("index-url")),
        extra=strings(uv.get("extra-index-url")),
        links=[each if "://" in each else follow(folder, each) for each in strings(uv.get("find-links"))],
        insecure_hosts=strings(uv.get("allow-insecure-host")),
        is_off=uv.get("no-index") is True,
        allows_prereleases=uv.get("prerelease") == "allow" or resolution.get("allow-prereleases") is True,
        merges=manager == "pip" or string(uv.get("index-strategy")).startswith("unsafe"),
        constraints=[parse(line, path, folder) for line in strings(uv.get("constraint-dependencies"))],
        overrides=[parse(line, path, folder) for line in strings(uv.get("override-dependencies"))],
    )
    indexes.overrides += needs_of(resolution.get("overrides"), path, {})
    excluded = [*strings(uv.get("exclude-dependencies")), *strings(resolution.get("excludes"))]
    indexes.overrides += [replace(parse(name, path, folder), marker=NEVER) for name in excluded]
    for index in _declared_indexes(scan, folder):
        if not (url := _address(index)) or index.get("explicit"):
            continue
        indexes.merges |= bool(index.get("merges"))
        if index.get("format") == "flat" or index.get("type") == "find_links":
            indexes.links.append(url if "://" in url else follow(folder, url))
        elif index.get("default"):
            indexes.default = url
        else:
            indexes.extra.append(url)
    return indexes
