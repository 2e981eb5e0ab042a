"""JavaScript packages: their workspaces, catalogs, gates and lockfiles under npm, pnpm, Yarn and Bun."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial

from touchstone.config.checks.faults import quoted
from touchstone.config.toml.document import Data, table
from touchstone.core.targets import TEST
from touchstone.stacks.ecosystems.node_gates import Gates
from touchstone.stacks.ecosystems.node_scripts import Scripts
from touchstone.stacks.folders import ROOT, WORKFLOW_FOLDERS, above, at_or_above, follow, join, parent, relative
from touchstone.stacks.model import Package, ProposedGate, Requirement, gate
from touchstone.stacks.reader import Reader, dig, string, strings
from touchstone.stacks.scan import Scan, Workspace
from touchstone.stacks.tree import LOCKFILE_BYTES
from touchstone.stacks.versions import spans

MANIFEST = "package.json"
PNPM_WORKSPACE = "pnpm-workspace.yaml"
# Weakest first: a peer range says less about what is installed than the others do.
_SECTIONS = ("peerDependencies", "optionalDependencies", "devDependencies", "dependencies")
_HINTS = {PNPM_WORKSPACE: "pnpm", ".yarnrc.yml": "yarn", ".yarnrc": "yarn", "bunfig.toml": "bun"}
_TEST_FILE = re.compile(r"(?:[._-]test|(?:^|/)test(?:[/-].+)?)\.[cm]?js$")
_FILES_SAMPLED = 10
_CI_FILES = (".travis.yml", ".gitlab-ci.yml", ".circleci/config.yml", "azure-pipelines.yml", "Makefile")
# Not a global install, with which one manager often brings another.
_INSTALLS = re.compile(
    r"(?<![\w./-])(?:(npm|pnpm|yarn|bun) (?:ci|install|i|clean-install)\b|(yarn)(?= --[fi]|[ \t]*$))"
    r"(?!.* (?:-g|--global)\b)"
)
_RUNS = re.compile(r"(?:^|&& |; )(npm|pnpm|yarn|bun) (?!publish|version|pack|audit)")
_RUN_BY_INSTALL = ("preinstall", "install", "postinstall", "prepare", "build")
LOCKFILES = {
    "npm-shrinkwrap.json": "npm",
    "package-lock.json": "npm",
    "pnpm-lock.yaml": "pnpm",
    "yarn.lock": "yarn",
    "bun.lock": "bun",
    "bun.lockb": "bun",
}
_PNPM_PACKAGES = re.compile(r"^(?:packages|snapshots):.*?(?=^---|\Z)", re.MULTILINE | re.DOTALL)
_PNPM_LINE = re.compile(r"""^( *)['"]?([^\s'"][^'"\n]*?)['"]?:(?: +['"]?([^'"\n]*).*)?$""", re.MULTILINE)
_YARN_ENTRY = re.compile(r'^([^\s#].*):\n  version:? "?([^"\n]+)', re.MULTILINE)
_BUN_ENTRY = re.compile(r'^\s*"([^"\n]+)": \[\s*"@?[^"@\n]+@([^"\n]+)"', re.MULTILINE)


@dataclass(frozen=True)
class _Install:
    """Where packages are installed from: the root of a workspace, or a package on its own."""

    folder: str
    manager: str | None
    lock: "_Lock"
    members: dict[str, str]
    """Folders, by package name."""


def packages(scan: Scan) -> Iterator[Package]:
    paths = scan.tree.find({MANIFEST, PNPM_WORKSPACE, "tsconfig.json"}.__contains__)
    scan.tree.preload(path for path in paths if "node_modules/" not in path)
    folders = [parent(path) for path in paths if not path.endswith("tsconfig.json")]
    owners = scan.select_projects(folders, partial(_workspace, scan))
    installs: dict[str, _Install] = {}
    for folder, owner in owners.items():
        if owner in installs:
            installs[folder] = installs[owner]
        elif reason := _why_not_a_project(scan, folder, installs):
            scan.exclude(folder, reason)
            continue
        else:
            manager = _manager(scan, folder, installs)
            installs[folder] = _Install(folder, manager, _Lock(scan, folder, manager), {})
        installs[folder].members.setdefault(string(_manifest(scan, folder).get("name")), folder)
    yield from (_package(scan, folder, install) for folder, install in installs.items())
    tests = [] if folders else [path for path in scan.own_files(ROOT, ()) if _TEST_FILE.search(path)]
    if any(b"node:test" in scan.read.source(path) for path in tests[:_FILES_SAMPLED]):
        # Scripts with tests, and no manifest.
        yield Package("node", ROOT, "*.js", gates=[gate(("node", "--test"), TEST, install=False)])


def _manifest(scan: Scan, folder: str) -> Data:
    return scan.read.json(join(folder, MANIFEST))


def _workspace(scan: Scan, folder: str) -> Workspace | None:
    return linked_workspace(scan.read, folder) or _listing(scan.read.json(join(folder, "lerna.json")).get("packages"))


def linked_workspace(read: Reader, folder: str) -> Workspace | None:
    """The members that a package manager installs together."""
    own = read.json(join(folder, MANIFEST)).get("workspaces")
    lists = (read.yaml(join(folder, PNPM_WORKSPACE)).get("packages"), own, dig(own, "packages"))
    return next(filter(None, map(_listing, lists)), None)


def _listing(patterns: object) -> Workspace | None:
    globs = [each for pattern in strings(patterns) for each in _unbraced(pattern)]
    return Workspace(globs, [each[1:] for each in globs if each.startswith("!")]) if globs else None


def _unbraced(pattern: str) -> list[str]:
    found = re.fullmatch(r"([^{]*)\{([^{}]*)\}(.*)", pattern)
    return [found[1] + choice + found[3] for choice in found[2].split(",")] if found else [pattern]


def _why_not_a_project(scan: Scan, folder: str, installs: Mapping[str, _Install]) -> str | None:
    """Why a package.json that no workspace declares is not a project."""
    if folder == ROOT or scan.is_named(folder) or scan.tree.has(folder, *LOCKFILES) or _workspace(scan, folder):
        return None
    outer = next((installs[each] for each in above(folder) if each in installs), None)
    manifest = _manifest(scan, folder)
    if outer and _workspace(scan, outer.folder):
        return "its workspace does not list it, and it has no lockfile"
    if manifest and not manifest.keys() & {"scripts", *_SECTIONS, *(() if outer else ("name",))}:
        return "its package.json has no scripts or dependencies"
    return None


def _manager(scan: Scan, folder: str, installs: Mapping[str, _Install]) -> str | None:
    manifest, managers = _manifest(scan, folder), set(LOCKFILES.values())
    named = string(manifest.get("packageManager")) or string(dig(manifest, "devEngines", "packageManager", "name"))
    if (name := named.partition("@")[0]) in managers:
        return name
    if locked := {manager for lockfile, manager in LOCKFILES.items() if scan.tree.has(folder, lockfile)}:
        is_open = len(locked) > 1 and not scan.chosen_manager(folder, locked)
        return (_in_use(scan, folder, locked) if is_open else None) or scan.locked_manager(folder, LOCKFILES)
    hinted = (manager for hint, manager in _HINTS.items() if scan.tree.has(folder, hint))
    inherited = (installs[each].manager for each in above(folder) if each in installs)
    chosen = next(hinted, None) or scan.chosen_manager(folder, managers) or next(inherited, None)
    return chosen or _only(_called_by_scripts(scan, folder)) or "npm"


def _in_use(scan: Scan, folder: str, rivals: set[str]) -> str | None:
    """Which of several managers CI installs with, or else which one the settings or the scripts name."""
    workflows = (join(each, name) for each in WORKFLOW_FOLDERS for name in scan.tree.names_in(each))
    texts = (scan.read.source(path).decode(errors="replace") for path in (*workflows, *_CI_FILES))
    lines = (re.sub("#.*", "", line[:500]) for text in texts for line in text.splitlines())
    in_ci = {found[1] or found[2] for line in lines for found in _INSTALLS.finditer(line)}
    hinted = {manager for hint, manager in _HINTS.items() if scan.tree.has(folder, hint)}
    for named in (in_ci, hinted, _called_by_scripts(scan, folder)):
        rivals = rivals & named or rivals
    return _only(rivals)


def _called_by_scripts(scan: Scan, folder: str) -> set[str]:
    """Projects of every manager write `npm run`, so npm counts only if it is alone."""
    called = {name for script in Scripts(_manifest(scan, folder)).named.values() for name in _RUNS.findall(script)}
    return called - {"npm"} or called


def _only(managers: set[str]) -> str | None:
    return min(managers) if len(managers) == 1 else None


def _package(scan: Scan, folder: str, install: _Install) -> Package:
    manifest, path = _manifest(scan, folder), join(folder, MANIFEST)
    asked = {name: _from_catalog(scan, install, name, spec) for name, spec in dependency_specs(manifest).items()}
    local = {name: _local_folder(scan, install, folder, name, spec) for name, spec in asked.items()}

    def locked(name: str) -> str | None:
        if member := local[name]:
            return string(_manifest(scan, member).get("version"))
        return install.lock.version(relative(folder, install.folder), string(manifest.get("name")), name, asked[name])

    return Package(
        "node",
        folder,
        path if path in scan.tree.paths else join(folder, PNPM_WORKSPACE),
        name=string(manifest.get("name")),
        manager=install.manager,
        requirements={name: Requirement(path, re.sub(r"^npm:(.+@)?", "", spec)) for name, spec in asked.items()},
        locked=locked,
        needs=frozenset(filter(None, local.values())),
        workspace=None if folder == install.folder else install.folder,
        gates=_gates(scan, folder, install, asked),
        delegates_tests=folder == install.folder and Scripts(manifest).delegates("test"),
        node_engine=string(dig(manifest, "engines", "node")),
    )


def dependency_specs(manifest: Data) -> dict[str, str]:
    return {name: string(spec) for section in _SECTIONS for name, spec in table(manifest.get(section)).items()}


def _from_catalog(scan: Scan, install: _Install, name: str, spec: str) -> str:
    if not spec.startswith("catalog:"):
        return spec
    catalog = spec.removeprefix("catalog:").strip() or "default"
    manifest = _manifest(scan, install.folder)
    settings = (scan.read.yaml(join(install.folder, file)) for file in (PNPM_WORKSPACE, ".yarnrc.yml"))
    for holder in (*settings, manifest, manifest.get("workspaces")):
        unnamed = dig(holder, "catalog", name) if catalog == "default" else None
        if versions := string(unnamed or dig(holder, "catalogs", catalog, name)):
            return versions
    file = PNPM_WORKSPACE if scan.tree.has(install.folder, PNPM_WORKSPACE) else MANIFEST
    message = f"the catalog {quoted(catalog)} has no version of {quoted(name)}; add it, or retype its line"
    scan.read.warn("catalog-incomplete", join(install.folder, file), message)
    return spec


def _local_folder(scan: Scan, install: _Install, folder: str, name: str, spec: str) -> str | None:
    """The folder that a dependency is installed from, if it does not come from a registry."""
    protocol, _, rest = spec.partition(":")
    if protocol in ("file", "link", "portal") or (protocol == "workspace" and rest.startswith(".")):
        return follow(folder, rest)
    if protocol == "workspace":
        by_path = follow(install.folder, rest) if "/" in rest and "@" not in rest else None
        return by_path or install.members.get(rest.rpartition("@")[0] or name)
    member = install.members.get(name)
    if member is None or rest:
        return None
    if install.manager == "pnpm" and (locked := install.lock.version(relative(folder, install.folder), "", name, spec)):
        return member if locked.startswith("link:") else None
    version = spans(string(_manifest(scan, member).get("version")))
    fits = not version or not spans(spec) or any(span.holds(version[0].lowest) for span in spans(spec))
    return member if fits else None


def _gates(scan: Scan, folder: str, install: _Install, own: Collection[str]) -> list[ProposedGate]:
    if install.manager is None:
        return []
    shared = dependency_specs(_manifest(scan, install.folder))
    berry = install.manager == "yarn" and _is_berry(scan, install.folder)
    commands = Gates(scan, folder, install.manager, own=own, shared=shared, berry=berry).commands()
    builds = any(name in Scripts(_manifest(scan, folder)).named for name in _RUN_BY_INSTALL)
    # The other managers need the install's variables, or they would download or install something first.
    needs_install = bool(own or shared or builds or install.manager != "npm" or _workspace(scan, install.folder))
    return [gate(argv, capability, install=needs_install) for argv, capability in commands.items()]


def _is_berry(scan: Scan, folder: str) -> bool:
    named = string(_manifest(scan, folder).get("packageManager"))
    return not named.startswith("yarn@1.") if named else _has_berry_files(scan, folder)


def _has_berry_files(scan: Scan, folder: str) -> bool:
    return (
        scan.tree.has(folder, ".yarnrc.yml") or "\n__metadata:" in scan.read.lockfile(join(folder, "yarn.lock"))[:500]
    )


class _Lock:
    """Finds versions in a lockfile. Most formats are searched with patterns, as parsing would take seconds."""

    def __init__(self, scan: Scan, folder: str, manager: str | None) -> None:
        names = (name for name, owner in LOCKFILES.items() if owner == manager and scan.tree.has(folder, name))
        self.path = next((join(folder, name) for name in names), "")
        self._manager = manager
        self._read = scan.read

    def version(self, member: str, member_name: str, name: str, spec: str) -> str | None:
        """What is installed for a member's dependency. `member` is its folder, relative to the lockfile."""
        if not self.path or self.path.endswith(".lockb"):
            return None
        if self._manager == "pnpm":
            return self._pnpm.get((member, name))
        if self._manager == "yarn":
            return self._yarn.get(f"{name}@{spec}") or self._yarn.get(f"{name}@npm:{spec}")
        if self._manager == "bun":
            return self._bun.get(f"{member_name}/{name}") or self._bun.get(name)
        data = self._read.json(self.path, LOCKFILE_BYTES)
        entries = [dig(data, "packages", join(folder, f"node_modules/{name}")) for folder in at_or_above(member)]
        return string(dig(next(filter(None, entries), dig(data, "dependencies", name)), "version"))

    @cached_property
    def _pnpm(self) -> dict[tuple[str, str], str]:
        versions = {}
        keys: list[str] = []
        for indent, key, value in _PNPM_LINE.findall(_PNPM_PACKAGES.sub("", self._read.lockfile(self.path))):
            keys[len(indent) // 2 :] = [key]
            # Older formats have no importers outside a workspace, and give the version beside the name.
            match keys[1:] if keys[0] == "importers" else [ROOT, *keys]:
                case [member, section, name] | [member, section, name, "version"] if section.endswith("ependencies"):
                    versions[member, name] = value if value.startswith("link:") else re.split("[(_]", value)[0]
        return versions

    @cached_property
    def _yarn(self) -> dict[str, str]:
        entries = _YARN_ENTRY.findall(self._read.lockfile(self.path))
        return {spec.strip('" '): version for specs, version in entries for spec in specs.split(",")}

    @cached_property
    def _bun(self) -> dict[str, str]:
        return dict(_BUN_ENTRY.findall(self._read.lockfile(self.path)))
