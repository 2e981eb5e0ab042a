"""Python projects, managed by uv, Poetry, PDM or plain pip."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from glob import escape

from packaging.utils import canonicalize_name

from touchstone.config.toml.document import Data, table
from touchstone.stacks.ecosystems.python_gates import Gates
from touchstone.stacks.ecosystems.python_requirements import (
    REQUIREMENTS_FILE,
    Metadata,
    read_metadata,
    requirements_files,
    source_folders,
)
from touchstone.stacks.folders import ROOT, TEST_FOLDERS, above, basename, join, parent, relative
from touchstone.stacks.model import Package
from touchstone.stacks.reader import dig, strings
from touchstone.stacks.scan import Scan, Workspace

_LOCKFILES = {"uv.lock": "uv", "poetry.lock": "poetry", "pdm.lock": "pdm"}
MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg", "Pipfile")
_OTHER_MANIFESTS = ("package.json", "Cargo.toml", "go.mod")
_TOOLING_FOLDERS = (*TEST_FOLDERS, "doc", "docs", "documentation", "ci", "binder", "scripts", "tools")
_LOCKED = re.compile(r'^name = "([^"\n]+)"\nversion = "([^"\n]+)"', re.MULTILINE)


@dataclass(frozen=True)
class _Project:
    folder: str
    manifest: str
    metadata: Metadata
    top: str
    """Where it is installed from."""
    manager: str | None


def packages(scan: Scan) -> Iterator[Package]:
    paths = scan.tree.find(lambda name: name in MANIFESTS or REQUIREMENTS_FILE.fullmatch(name))
    nested = (folder for folder in scan.tree.folders if basename(folder) == "requirements")
    listed = [path for folder in nested for path in requirements_files(scan, parent(folder))]
    scan.tree.preload([*paths, *listed])
    folders = {parent(path) for path in paths if _may_define_project(scan, path)}
    folders |= {parent(parent(path)) for path in listed if basename(parent(path)) == "requirements"}
    metadata_of = cache(partial(read_metadata, scan))
    owners = scan.select_projects(folders, lambda folder: workspace_of(scan, folder, metadata_of(folder)))
    tops = set(owners.values())
    projects: dict[str, _Project] = {}
    for folder, owner in owners.items():
        manifest = _manifest(scan, folder)
        if folder not in tops and (reason := _why_not_a_project(scan, folder, manifest, folders, projects)):
            scan.exclude(folder, reason)
        elif owner in projects and not scan.tree.has(folder, *_LOCKFILES):
            projects[folder] = _Project(
                folder, manifest, metadata_of(folder), projects[owner].top, projects[owner].manager
            )
        else:
            projects[folder] = _Project(folder, manifest, metadata_of(folder), folder, _manager(scan, folder))
    named = {
        (project.top, str(canonicalize_name(project.metadata.name))): folder for folder, project in projects.items()
    }
    yield from (_package(scan, project, projects, named) for project in projects.values())
    if not (folders or scan.tree.has(ROOT, *_OTHER_MANIFESTS)):
        # Scripts with tests, and nothing that declares a project.
        package = _package(scan, bare := _Project(ROOT, "*.py", metadata_of(ROOT), ROOT, "pip"), {ROOT: bare}, {})
        yield from [package] if package.has_tests else []


def _may_define_project(scan: Scan, path: str) -> bool:
    if basename(path) == "setup.py":
        # Many a module has this name.
        is_module = parent(path) != ROOT and scan.tree.has(parent(path), "__init__.py")
        return not is_module and bool(re.search(rb"setuptools|distutils|skbuild", scan.read.source(path)))
    return basename(parent(path)) != "requirements" or basename(path) in MANIFESTS


def _pyproject(scan: Scan, folder: str) -> Data:
    return scan.read.toml(join(folder, "pyproject.toml"))


def workspace_of(scan: Scan, folder: str, metadata: Metadata) -> Workspace:
    """A project's workspace members. Poetry and pip have no workspaces, so path dependencies count as members."""
    declared = [dig(_pyproject(scan, folder), "tool", tool, "workspace") for tool in ("uv", "pdm")]
    members = [pattern for each in declared for pattern in strings(dig(each, "members"))]
    excluded = [pattern for each in declared for pattern in strings(dig(each, "exclude"))]
    return Workspace([*members, *(escape(relative(path, folder)) for path in metadata.folders)], excluded)


def _manifest(scan: Scan, folder: str) -> str:
    data = _pyproject(scan, folder)
    defines = data.keys() & {"project", "dependency-groups"} or table(data.get("tool")).keys() & {"poetry", "uv"}
    choices = [join(folder, name) for name in (*(["pyproject.toml"] if defines else []), "setup.py", "Pipfile")]
    choices += [*requirements_files(scan, folder), join(folder, "pyproject.toml"), join(folder, "setup.cfg")]
    return next(path for path in choices if path in scan.tree.paths)


def _why_not_a_project(
    scan: Scan, folder: str, manifest: str, folders: Collection[str], projects: Collection[str]
) -> str | None:
    """Why a folder that only lists requirements, or only sets up tools, is not a project."""
    data = _pyproject(scan, folder)
    is_broken = not data and basename(manifest) == "pyproject.toml"
    is_packaged = "project" in data or dig(data, "tool", "poetry")
    has_setup = basename(manifest) == "setup.py" or dig(scan.read.ini(join(folder, "setup.cfg")), "metadata", "name")
    if is_packaged or has_setup or is_broken or scan.is_named(folder):
        return None
    if basename(folder).lower() in _TOOLING_FOLDERS:
        return "it only lists requirements for documentation, tests or tools"
    if any(path.endswith(".py") for path in scan.own_files(folder, folders)):
        return None
    is_alone = not scan.tree.has(folder, *_OTHER_MANIFESTS) and not any(each in projects for each in above(folder))
    return None if is_alone and basename(manifest) not in MANIFESTS else "it has no Python source"


def _manager(scan: Scan, folder: str) -> str | None:
    if scan.tree.has(folder, *_LOCKFILES):
        return scan.locked_manager(folder, _LOCKFILES)
    tools = table(_pyproject(scan, folder).get("tool"))
    # These keys set up PDM's build backend, which any installer may use.
    uses_pdm = table(tools.get("pdm")).keys() - {"build", "version"}
    hinted = "poetry" if "poetry" in tools else "uv" if "uv" in tools else "pdm" if uses_pdm else None
    return hinted or scan.chosen_manager(folder, _LOCKFILES.values()) or "pip"


def _package(
    scan: Scan, project: _Project, projects: Mapping[str, _Project], named: Mapping[tuple[str, str], str]
) -> Package:
    metadata, top = project.metadata, projects[project.top]
    lockfile = join(top.folder, f"{project.manager}.lock")

    def locked(name: str) -> str | None:
        versions = [version for each, version in _locked(scan.read.lockfile(lockfile)) if each == name]
        return "||".join(versions) or metadata.pins.get(name) or top.metadata.pins.get(name)

    available = metadata.requirements.keys() | top.metadata.requirements.keys()
    files = scan.own_files(project.folder, projects)
    gates = Gates(scan, project.folder, project.manager, files, available).proposed() if project.manager else []
    siblings = {named[top.folder, name] for name in metadata.requirements if (top.folder, name) in named}
    return Package(
        "python",
        project.folder,
        project.manifest,
        name=metadata.name,
        manager=project.manager,
        requirements=metadata.requirements,
        locked=locked,
        needs=frozenset({*metadata.folders, *siblings, *_uv_sources(scan, project)}),
        workspace=None if top is project else top.folder,
        gates=gates,
    )


@lru_cache(maxsize=4)
def _locked(lockfile: str) -> list[tuple[str, str]]:
    return [(canonicalize_name(name), version) for name, version in _LOCKED.findall(lockfile)]


def _uv_sources(scan: Scan, project: _Project) -> Iterator[str]:
    for folder in {project.folder, project.top}:
        for name, source in table(dig(_pyproject(scan, folder), "tool", "uv", "sources")).items():
            if canonicalize_name(name) in project.metadata.requirements:
                yield from source_folders(source, folder)
