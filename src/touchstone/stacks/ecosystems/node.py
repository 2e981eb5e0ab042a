"""JavaScript packages: their workspaces, catalogs, gates and lockfiles under npm, pnpm, Yarn and Bun."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial

from touchstone.config.checks.faults import quoted
from touchstone.config.toml.document import Data, table
from touchstone.core.targets import TEST
from touchstone.stacks.folders import ROOT, above, at_or_above, follow, join, parent, relative
from touchstone.stacks.model import Package, ProposedGate, Requirement, gate
from touchstone.stacks.reader import dig, string, strings
from touchstone.stacks.scan import Scan, Workspace
from touchstone.stacks.tree import LOCKFILE_BYTES
from touchstone.stacks.versions import spans

_MANIFEST = "package.json"
_PNPM_WORKSPACE = "pnpm-workspace.yaml"
# Weakest first: a peer range says less about what is installed than the others do.
_SECTIONS = ("peerDependencies", "optionalDependencies", "devDependencies", "dependencies")
_HINTS = {_PNPM_WORKSPACE: "pnpm", ".yarnrc.yml": "yarn", ".yarnrc": "yarn", "bunfig.toml": "bun"}
_TYPE_SCRIPTS = ("typecheck", "type-check", "check-types", "check:types", "test:types", "test:typecheck")
_EXECUTE = {"npm": ("npx",), "pnpm": ("pnpm", "exec"), "yarn": ("yarn", "run"), "bun": ("bun", "x")}
_QUOTED = re.compile(r""""[^"]*"|'[^']*'""")
_DOES_NOTHING = re.compile(r"\s*(?:(?:echo|exit|true|false|:)(?:\s.*)?)?", re.DOTALL)
_WAITS = re.compile(r"--watch(?:All)?(?:=true)?(?!\S)(?! false)|\b(?:vitest (?:watch|dev|--ui)|cypress open|nodemon)\b")
_CALLS_SCRIPT = re.compile(r"(?:(?:npm|bun) run|(?:pnpm|yarn)(?: run)?) ([\w:.-]+)(\s.*)?")
_IN_MEMBERS = re.compile(
    r"(?<!\S)(?:turbo|nx|lerna|yarn workspaces?) "
    r"|^(?:npm|pnpm|bun) .*(?<!\S)(?:-r|-F|-ws?|--filter|--recursive|--workspaces?)\b"
)
_REWRITES = re.compile(r"--(?:fix|write|apply)(?!\S)")
# Runners that watch unless they are told not to.
_RUN_ONCE = {r"(?:react-scripts|craco|react-app-rewired) test": "--watchAll=false", r"\bng test": "--watch=false"}
_CHECKS_NO_FILES = re.compile(rb'"files"\s*:\s*\[\s*\]')
_LOCKFILES = {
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
    paths = scan.tree.find({_MANIFEST, _PNPM_WORKSPACE, "tsconfig.json"}.__contains__)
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
    return (_package(scan, folder, install) for folder, install in installs.items())


def _manifest(scan: Scan, folder: str) -> Data:
    return scan.read.json(join(folder, _MANIFEST))


def _workspace(scan: Scan, folder: str) -> Workspace | None:
    own = _manifest(scan, folder).get("workspaces")
    patterns = (
        strings(scan.read.yaml(join(folder, _PNPM_WORKSPACE)).get("packages"))
        or strings(own)
        or strings(dig(own, "packages"))
        or strings(scan.read.json(join(folder, "lerna.json")).get("packages"))
    )
    globs = [each for pattern in patterns for each in _unbraced(pattern)]
    return Workspace(globs, [each[1:] for each in globs if each.startswith("!")]) if globs else None


def _unbraced(pattern: str) -> list[str]:
    found = re.fullmatch(r"([^{]*)\{([^{}]*)\}(.*)", pattern)
    return [found[1] + choice + found[3] for choice in found[2].split(",")] if found else [pattern]


def _why_not_a_project(scan: Scan, folder: str, installs: Mapping[str, _Install]) -> str | None:
    """Why a package.json that no workspace declares is not a project."""
    if folder == ROOT or scan.is_named(folder) or scan.tree.has(folder, *_LOCKFILES) or _workspace(scan, folder):
        return None
    outer = next((installs[each] for each in above(folder) if each in installs), None)
    manifest = _manifest(scan, folder)
    if outer and _workspace(scan, outer.folder):
        return "its workspace does not list it, and it has no lockfile"
    if manifest and not manifest.keys() & {"scripts", *_SECTIONS, *(() if outer else ("name",))}:
        return "its package.json has no scripts or dependencies"
    return None


def _manager(scan: Scan, folder: str, installs: Mapping[str, _Install]) -> str | None:
    manifest, managers = _manifest(scan, folder), set(_LOCKFILES.values())
    named = string(manifest.get("packageManager")) or string(dig(manifest, "devEngines", "packageManager", "name"))
    if (name := named.partition("@")[0]) in managers:
        return name
    if scan.tree.has(folder, *_LOCKFILES):
        return scan.locked_manager(folder, _LOCKFILES)
    hinted = (manager for hint, manager in _HINTS.items() if scan.tree.has(folder, hint))
    inherited = (installs[each].manager for each in above(folder) if each in installs)
    return next(hinted, None) or scan.chosen_manager(folder, managers) or next(inherited, None) or "npm"


def _package(scan: Scan, folder: str, install: _Install) -> Package:
    manifest, path = _manifest(scan, folder), join(folder, _MANIFEST)
    asked = {name: _from_catalog(scan, install, name, spec) for name, spec in _dependency_specs(manifest).items()}
    local = {name: _local_folder(scan, install, folder, name, spec) for name, spec in asked.items()}

    def locked(name: str) -> str | None:
        if member := local[name]:
            return string(_manifest(scan, member).get("version"))
        return install.lock.version(relative(folder, install.folder), string(manifest.get("name")), name, asked[name])

    shared = _dependency_specs(_manifest(scan, install.folder))
    gates = _gates(scan, folder, install.folder, install.manager, own=asked, shared=shared)
    if gates and (asked or shared) and not install.lock.path:
        scan.warn_unlocked(join(install.folder, _MANIFEST), f"run `{install.manager} install`, and commit its lockfile")
    return Package(
        "node",
        folder,
        path if path in scan.tree.paths else join(folder, _PNPM_WORKSPACE),
        name=string(manifest.get("name")),
        manager=install.manager,
        requirements={name: Requirement(path, re.sub(r"^npm:(.+@)?", "", spec)) for name, spec in asked.items()},
        locked=locked,
        needs=frozenset(filter(None, local.values())),
        workspace=None if folder == install.folder else install.folder,
        gates=gates,
        delegates_tests=folder == install.folder and _delegates_tests(manifest),
        node_engine=string(dig(manifest, "engines", "node")),
    )


def _dependency_specs(manifest: Data) -> dict[str, str]:
    return {name: string(spec) for section in _SECTIONS for name, spec in table(manifest.get(section)).items()}


def _from_catalog(scan: Scan, install: _Install, name: str, spec: str) -> str:
    if not spec.startswith("catalog:"):
        return spec
    catalog = spec.removeprefix("catalog:").strip() or "default"
    manifest = _manifest(scan, install.folder)
    settings = (scan.read.yaml(join(install.folder, file)) for file in (_PNPM_WORKSPACE, ".yarnrc.yml"))
    for holder in (*settings, manifest, manifest.get("workspaces")):
        unnamed = dig(holder, "catalog", name) if catalog == "default" else None
        if versions := string(unnamed or dig(holder, "catalogs", catalog, name)):
            return versions
    file = _PNPM_WORKSPACE if scan.tree.has(install.folder, _PNPM_WORKSPACE) else _MANIFEST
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


def _gates(
    scan: Scan, folder: str, top: str, manager: str | None, *, own: Collection[str], shared: Collection[str]
) -> list[ProposedGate]:
    """The gates that the package's scripts support. It depends on `own`; its workspace root `top`, on `shared`."""
    if manager is None:
        return []
    scripts = _scripts(_manifest(scan, folder))
    test = _script(scripts, manager, "test")
    if not test and any(map(_WAITS.search, _steps(scripts, "test"))):
        test = _script(scripts, manager, "test:ci", "test:run", "test:once")
        if not test:
            message = 'its test script waits for changes, so it is no gate; add a "test:ci" script that runs once'
            scan.read.warn("test-script-watches", join(folder, _MANIFEST), message)
    compiler = _compiler(scan, folder, top, manager, own) if "typescript" in own or "typescript" in shared else ()
    types = _script(scripts, manager, *_TYPE_SCRIPTS)
    commands = (
        (test, TEST),
        (types, "package-script") if types else (compiler, "package-executable"),
        (_script(scripts, manager, "lint"), "package-script"),
        (_script(scripts, manager, "build"), "application-build"),
    )
    return [gate(argv, capability, install=bool(own or shared)) for argv, capability in commands if argv]


def _delegates_tests(manifest: Data) -> bool:
    return any(map(_IN_MEMBERS.search, _steps(_scripts(manifest), "test")))


def _scripts(manifest: Data) -> dict[str, str]:
    return {name: string(script) for name, script in table(manifest.get("scripts")).items()}


def _script(scripts: Mapping[str, str], manager: str, *names: str) -> tuple[str, ...]:
    """The command for the first of the scripts that checks something and ends."""
    for name in names:
        steps = list(_steps(scripts, name))
        if steps and not any(_WAITS.search(step) or _REWRITES.search(step) for step in steps):
            flags = [flag for runner, flag in _RUN_ONCE.items() if re.search(runner, scripts[name])]
            flags = [] if re.search("--(?:no-)?watch", scripts[name]) else flags
            return (manager, "run", name, *(["--"] if flags and manager == "npm" else []), *flags)
    return ()


def _steps(scripts: Mapping[str, str], name: str) -> Iterator[str]:
    """The commands that a script runs, itself or through the package's other scripts."""
    names = [name]
    for each in names:
        for step in map(str.strip, re.split(r"&&|\|\||;", _QUOTED.sub("''", scripts.get(each, "")))):
            called = _CALLS_SCRIPT.fullmatch(step)
            if called and called[1] in scripts and called[1] not in names:
                names.append(called[1])
                yield from [step] if called[2] else []
            elif not _DOES_NOTHING.fullmatch(step):
                yield step


def _compiler(scan: Scan, folder: str, top: str, manager: str, own: Collection[str]) -> tuple[str, ...]:
    settings = scan.read.source(join(folder, "tsconfig.json"))
    if not settings or (_CHECKS_NO_FILES.search(settings) and b'"include"' not in settings):
        return ()
    # Yarn Berry shows a member only the programs that it depends on itself.
    borrowed = manager == "yarn" and "typescript" not in own and _is_berry(scan, top)
    return (*_EXECUTE[manager], *(["--top-level"] if borrowed else []), "tsc", "--noEmit")


def _is_berry(scan: Scan, folder: str) -> bool:
    named = string(_manifest(scan, folder).get("packageManager"))
    return not named.startswith("yarn@1.") if named else scan.tree.has(folder, ".yarnrc.yml")


class _Lock:
    """Finds versions in a lockfile. Most formats are searched with patterns, as parsing would take seconds."""

    def __init__(self, scan: Scan, folder: str, manager: str | None) -> None:
        names = (name for name, owner in _LOCKFILES.items() if owner == manager and scan.tree.has(folder, name))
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
