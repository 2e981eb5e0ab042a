"""Python projects, managed by uv, Poetry, PDM or plain pip."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from glob import escape

from packaging.utils import canonicalize_name

from touchstone.config.toml.document import Data, table
from touchstone.stacks.ecosystems.python_gates import python_gates
from touchstone.stacks.ecosystems.python_requirements import (
    REQUIREMENTS_FILE,
    Wants,
    read_wants,
    requirements_files,
    source_folders,
)
from touchstone.stacks.folders import ROOT, above, basename, join, parent, relative
from touchstone.stacks.ignored_folders import TEST_FOLDERS
from touchstone.stacks.package import Package
from touchstone.stacks.reader import dig, strings
from touchstone.stacks.survey import Survey, Workspace

_LOCKFILES = {"uv.lock": "uv", "poetry.lock": "poetry", "pdm.lock": "pdm"}
_MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg", "Pipfile")
_OTHER_MANIFESTS = ("package.json", "Cargo.toml", "go.mod")
_TOOLING_FOLDERS = (*TEST_FOLDERS, "doc", "docs", "documentation", "ci", "binder", "scripts", "tools")
_LOCKED = re.compile(r'^name = "([^"\n]+)"\nversion = "([^"\n]+)"', re.MULTILINE)


@dataclass(frozen=True)
class _Project:
    folder: str
    manifest: str
    wants: Wants
    top: str
    """Where it is installed from."""
    manager: str | None


def packages(survey: Survey) -> Iterator[Package]:
    paths = survey.tree.find(lambda name: name in _MANIFESTS or REQUIREMENTS_FILE.fullmatch(name))
    nested = (folder for folder in survey.tree.folders if basename(folder) == "requirements")
    listed = [path for folder in nested for path in requirements_files(survey, parent(folder))]
    survey.tree.preload([*paths, *listed])
    folders = {parent(path) for path in paths if _may_define_project(survey, path)}
    folders |= {parent(parent(path)) for path in listed if basename(parent(path)) == "requirements"}
    wants_of = cache(partial(read_wants, survey))
    owners = survey.admit(folders, lambda folder: _workspace(survey, folder, wants_of(folder)))
    tops = set(owners.values())
    projects: dict[str, _Project] = {}
    for folder, owner in owners.items():
        manifest = _manifest(survey, folder)
        if folder not in tops and (reason := _stray(survey, folder, manifest, folders, projects)):
            survey.exclude(folder, reason)
        elif owner in projects and not survey.tree.has(folder, *_LOCKFILES):
            projects[folder] = _Project(
                folder, manifest, wants_of(folder), projects[owner].top, projects[owner].manager
            )
        else:
            projects[folder] = _Project(folder, manifest, wants_of(folder), folder, _manager(survey, folder))
    named = {(project.top, str(canonicalize_name(project.wants.name))): folder for folder, project in projects.items()}
    return (_package(survey, project, projects, named) for project in projects.values())


def _may_define_project(survey: Survey, path: str) -> bool:
    if basename(path) == "setup.py":
        # Many a module has this name.
        is_module = parent(path) != ROOT and survey.tree.has(parent(path), "__init__.py")
        return not is_module and bool(re.search(rb"setuptools|distutils|skbuild", survey.read.source(path)))
    return basename(parent(path)) != "requirements" or basename(path) in _MANIFESTS


def _pyproject(survey: Survey, folder: str) -> Data:
    return survey.read.toml(join(folder, "pyproject.toml"))


def _workspace(survey: Survey, folder: str, wants: Wants) -> Workspace:
    """Poetry and pip have no workspaces, but depend by path on the projects under them to the same end."""
    declared = [dig(_pyproject(survey, folder), "tool", tool, "workspace") for tool in ("uv", "pdm")]
    members = [pattern for each in declared for pattern in strings(dig(each, "members"))]
    excluded = [pattern for each in declared for pattern in strings(dig(each, "exclude"))]
    return Workspace([*members, *(escape(relative(path, folder)) for path in wants.folders)], excluded)


def _manifest(survey: Survey, folder: str) -> str:
    data = _pyproject(survey, folder)
    defines = data.keys() & {"project", "dependency-groups"} or table(data.get("tool")).keys() & {"poetry", "uv"}
    choices = [join(folder, name) for name in (*(["pyproject.toml"] if defines else []), "setup.py", "Pipfile")]
    choices += [*requirements_files(survey, folder), join(folder, "pyproject.toml"), join(folder, "setup.cfg")]
    return next(path for path in choices if path in survey.tree.paths)


def _stray(
    survey: Survey, folder: str, manifest: str, folders: Collection[str], projects: Collection[str]
) -> str | None:
    """Why a folder that only lists requirements, or only sets up tools, is not a project."""
    data = _pyproject(survey, folder)
    is_broken = not data and basename(manifest) == "pyproject.toml"
    is_packaged = "project" in data or dig(data, "tool", "poetry")
    has_setup = basename(manifest) == "setup.py" or dig(survey.read.ini(join(folder, "setup.cfg")), "metadata", "name")
    if is_packaged or has_setup or is_broken or survey.is_named(folder):
        return None
    if basename(folder).lower() in _TOOLING_FOLDERS:
        return "it only lists requirements for documentation, tests or tools"
    if any(path.endswith(".py") for path in survey.own_files(folder, folders)):
        return None
    is_alone = not survey.tree.has(folder, *_OTHER_MANIFESTS) and not any(each in projects for each in above(folder))
    return None if is_alone and basename(manifest) not in _MANIFESTS else "it has no Python source"


def _manager(survey: Survey, folder: str) -> str | None:
    if survey.tree.has(folder, *_LOCKFILES):
        return survey.locked_manager(folder, _LOCKFILES)
    tools = table(_pyproject(survey, folder).get("tool"))
    # These keys set up PDM's build backend, which any installer may use.
    uses_pdm = table(tools.get("pdm")).keys() - {"build", "version"}
    hinted = "poetry" if "poetry" in tools else "uv" if "uv" in tools else "pdm" if uses_pdm else None
    return hinted or survey.chosen_manager(folder, _LOCKFILES.values()) or "pip"


def _package(
    survey: Survey, project: _Project, projects: Mapping[str, _Project], named: Mapping[tuple[str, str], str]
) -> Package:
    wants, top = project.wants, projects[project.top]
    lockfile = join(top.folder, f"{project.manager}.lock")

    def locked(name: str) -> str | None:
        versions = [version for each, version in _locked(survey.read.lockfile(lockfile)) if each == name]
        return "||".join(versions) or wants.pins.get(name) or top.wants.pins.get(name)

    available = wants.requirements.keys() | top.wants.requirements.keys()
    files = survey.own_files(project.folder, projects)
    gates = python_gates(survey, project.folder, project.manager, files, available)
    is_pinned = any(each.pins for each in (wants, top.wants)) and project.manager == "pip"
    if any(gate.preparation != "none" for gate in gates) and not is_pinned and lockfile not in survey.tree.paths:
        fix = "commit a requirements file that pins every version"
        survey.warn_unlocked(top.manifest, fix if top.manager == "pip" else f"commit a {top.manager}.lock")
    siblings = {named[top.folder, name] for name in wants.requirements if (top.folder, name) in named}
    return Package(
        "python",
        project.folder,
        project.manifest,
        name=wants.name,
        manager=project.manager,
        requirements=wants.requirements,
        locked=locked,
        needs=frozenset({*wants.folders, *siblings, *_uv_sources(survey, project)}),
        workspace=None if top is project else top.folder,
        gates=gates,
    )


@lru_cache(maxsize=4)
def _locked(lockfile: str) -> list[tuple[str, str]]:
    return [(canonicalize_name(name), version) for name, version in _LOCKED.findall(lockfile)]


def _uv_sources(survey: Survey, project: _Project) -> Iterator[str]:
    for folder in {project.folder, project.top}:
        for name, source in table(dig(_pyproject(survey, folder), "tool", "uv", "sources")).items():
            if canonicalize_name(name) in project.wants.requirements:
                yield from source_folders(source, folder)
