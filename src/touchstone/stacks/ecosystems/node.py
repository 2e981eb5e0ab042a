"""package.json, and the workspaces and catalogs of npm, pnpm, Yarn and Bun."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial

from touchstone.config.checks.faults import quoted
from touchstone.config.toml.document import Data, table
from touchstone.stacks.ecosystems.node_gates import delegates_tests, node_gates
from touchstone.stacks.ecosystems.node_locks import LOCKFILES, Lock
from touchstone.stacks.folders import ROOT, above, follow, join, parent, relative
from touchstone.stacks.package import Package, Requirement
from touchstone.stacks.reader import dig, string, strings
from touchstone.stacks.survey import Survey, Workspace
from touchstone.stacks.versions import spans

_MANIFEST = "package.json"
_PNPM_WORKSPACE = "pnpm-workspace.yaml"
# Weakest first: a peer range says less about what is installed than the others do.
_SECTIONS = ("peerDependencies", "optionalDependencies", "devDependencies", "dependencies")
_HINTS = {_PNPM_WORKSPACE: "pnpm", ".yarnrc.yml": "yarn", ".yarnrc": "yarn", "bunfig.toml": "bun"}


@dataclass(frozen=True)
class _Install:
    """The top of a workspace, or a package on its own."""

    folder: str
    manager: str | None
    lock: Lock
    members: dict[str, str]
    """Folders, by package name."""


def packages(survey: Survey) -> Iterator[Package]:
    paths = survey.tree.find({_MANIFEST, _PNPM_WORKSPACE, "tsconfig.json"}.__contains__)
    survey.tree.preload(path for path in paths if "node_modules/" not in path)
    folders = [parent(path) for path in paths if not path.endswith("tsconfig.json")]
    owners = survey.admit(folders, partial(_workspace, survey))
    installs: dict[str, _Install] = {}
    for folder, owner in owners.items():
        if owner in installs:
            installs[folder] = installs[owner]
        elif reason := _stray(survey, folder, installs):
            survey.exclude(folder, reason)
            continue
        else:
            manager = _manager(survey, folder, installs)
            installs[folder] = _Install(folder, manager, Lock(survey, folder, manager), {})
        installs[folder].members.setdefault(string(_manifest(survey, folder).get("name")), folder)
    return (_package(survey, folder, install) for folder, install in installs.items())


def _manifest(survey: Survey, folder: str) -> Data:
    return survey.read.json(join(folder, _MANIFEST))


def _workspace(survey: Survey, folder: str) -> Workspace | None:
    own = _manifest(survey, folder).get("workspaces")
    patterns = (
        strings(survey.read.yaml(join(folder, _PNPM_WORKSPACE)).get("packages"))
        or strings(own)
        or strings(dig(own, "packages"))
        or strings(survey.read.json(join(folder, "lerna.json")).get("packages"))
    )
    globs = [each for pattern in patterns for each in _unbraced(pattern)]
    return Workspace(globs, [each[1:] for each in globs if each.startswith("!")]) if globs else None


def _unbraced(pattern: str) -> list[str]:
    found = re.fullmatch(r"([^{]*)\{([^{}]*)\}(.*)", pattern)
    return [found[1] + choice + found[3] for choice in found[2].split(",")] if found else [pattern]


def _stray(survey: Survey, folder: str, installs: Mapping[str, _Install]) -> str | None:
    """Why a package.json that no workspace declares is not a project."""
    if folder == ROOT or survey.is_named(folder) or survey.tree.has(folder, *LOCKFILES) or _workspace(survey, folder):
        return None
    outer = next((installs[each] for each in above(folder) if each in installs), None)
    manifest = _manifest(survey, folder)
    if outer and _workspace(survey, outer.folder):
        return "its workspace does not list it, and it has no lockfile"
    if manifest and not manifest.keys() & {"scripts", *_SECTIONS, *(() if outer else ("name",))}:
        return "its package.json has no scripts or dependencies"
    return None


def _manager(survey: Survey, folder: str, installs: Mapping[str, _Install]) -> str | None:
    manifest, managers = _manifest(survey, folder), set(LOCKFILES.values())
    named = string(manifest.get("packageManager")) or string(dig(manifest, "devEngines", "packageManager", "name"))
    if (name := named.partition("@")[0]) in managers:
        return name
    if survey.tree.has(folder, *LOCKFILES):
        return survey.locked_manager(folder, LOCKFILES)
    hinted = (manager for hint, manager in _HINTS.items() if survey.tree.has(folder, hint))
    inherited = (installs[each].manager for each in above(folder) if each in installs)
    return next(hinted, None) or survey.chosen_manager(folder, managers) or next(inherited, None) or "npm"


def _package(survey: Survey, folder: str, install: _Install) -> Package:
    manifest, path = _manifest(survey, folder), join(folder, _MANIFEST)
    asked = {name: _from_catalog(survey, install, name, wish) for name, wish in _wishes(manifest).items()}
    local = {name: _local_folder(survey, install, folder, name, wish) for name, wish in asked.items()}

    def locked(name: str) -> str | None:
        if member := local[name]:
            return string(_manifest(survey, member).get("version"))
        return install.lock.version(relative(folder, install.folder), string(manifest.get("name")), name, asked[name])

    shared = _wishes(_manifest(survey, install.folder))
    gates = node_gates(survey, folder, install.folder, install.manager, own=asked, shared=shared)
    if gates and (asked or shared) and not install.lock.path:
        survey.warn_unlocked(
            join(install.folder, _MANIFEST), f"run `{install.manager} install`, and commit its lockfile"
        )
    return Package(
        "node",
        folder,
        path if path in survey.tree.paths else join(folder, _PNPM_WORKSPACE),
        name=string(manifest.get("name")),
        manager=install.manager,
        requirements={name: Requirement(path, re.sub(r"^npm:(.+@)?", "", wish)) for name, wish in asked.items()},
        locked=locked,
        needs=frozenset(filter(None, local.values())),
        workspace=None if folder == install.folder else install.folder,
        gates=gates,
        delegates_tests=folder == install.folder and delegates_tests(manifest),
        node_engine=string(dig(manifest, "engines", "node")),
    )


def _wishes(manifest: Data) -> dict[str, str]:
    return {name: string(wish) for section in _SECTIONS for name, wish in table(manifest.get(section)).items()}


def _from_catalog(survey: Survey, install: _Install, name: str, wish: str) -> str:
    if not wish.startswith("catalog:"):
        return wish
    catalog = wish.removeprefix("catalog:").strip() or "default"
    manifest = _manifest(survey, install.folder)
    settings = (survey.read.yaml(join(install.folder, file)) for file in (_PNPM_WORKSPACE, ".yarnrc.yml"))
    for holder in (*settings, manifest, manifest.get("workspaces")):
        unnamed = dig(holder, "catalog", name) if catalog == "default" else None
        if versions := string(unnamed or dig(holder, "catalogs", catalog, name)):
            return versions
    file = _PNPM_WORKSPACE if survey.tree.has(install.folder, _PNPM_WORKSPACE) else _MANIFEST
    message = f"the catalog {quoted(catalog)} has no version of {quoted(name)}; add it, or retype its line"
    survey.read.warn("catalog-incomplete", join(install.folder, file), message)
    return wish


def _local_folder(survey: Survey, install: _Install, folder: str, name: str, wish: str) -> str | None:
    """The folder that a dependency is installed from, if it does not come from a registry."""
    protocol, _, rest = wish.partition(":")
    if protocol in ("file", "link", "portal") or (protocol == "workspace" and rest.startswith(".")):
        return follow(folder, rest)
    if protocol == "workspace":
        by_path = follow(install.folder, rest) if "/" in rest and "@" not in rest else None
        return by_path or install.members.get(rest.rpartition("@")[0] or name)
    member = install.members.get(name)
    if member is None or rest:
        return None
    if install.manager == "pnpm" and (locked := install.lock.version(relative(folder, install.folder), "", name, wish)):
        return member if locked.startswith("link:") else None
    version = spans(string(_manifest(survey, member).get("version")))
    fits = not version or not spans(wish) or any(span.holds(version[0].lowest) for span in spans(wish))
    return member if fits else None
