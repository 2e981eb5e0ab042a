"""Works out, from files alone, which locked installs the enabled gates need."""

import fnmatch
import posixpath
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePosixPath

from touchstone.config.schema import Gate, Target
from touchstone.config.toml import document
from touchstone.config.toml.document import table
from touchstone.core.errors import Blocked
from touchstone.core.paths import is_under
from touchstone.core.prepared import Installed, Step
from touchstone.installers.managers import MANAGERS, Manager
from touchstone.ports.installer import BuildSite, FetchSite, InstallRequest, Site
from touchstone.ports.installer import SourceFiles as _Tree

_FOR_TESTING = ("dev", "test", "tests", "testing")
_INSTALL_INPUTS = (
    *(name for manager in MANAGERS.values() for name in manager.lockfiles),
    *("package.json", ".npmrc", ".yarnrc*", "pnpm-workspace.yaml", "bunfig.toml", "*.patch", "*.tgz", "*.whl"),
    *("pyproject.toml", "uv.toml", ".python-version", "*requirements*.txt", "Cargo.toml", "go.sum", "go.work"),
    *("*proj", "*.props", "packages.lock.json", "[Nn]u[Gg]et.[Cc]onfig", "global.json"),
)
_PINNED = re.compile(r"[\w.-]+(\[[\w\s,.-]*\])?\s*===?\s*[\w.+!-]+\s*(;.*|--hash.*)?")
_INDEX_OPTION = re.compile(r"(-i|--index-url|--extra-index-url|-f|--find-links|--no-index|--require-hashes)\b.*")
_INCLUDE = re.compile(r"(?:-r|-c|--requirement|--constraint)[\s=]*(\S+)")
# Puts the project's own packages on the path, as installing them would run their build.
_ADD_TO_PATH = (
    "import os, sys, sysconfig; "
    "print(*map(os.path.abspath, sys.argv[1:]), sep='\\n', "
    "file=open(os.path.join(sysconfig.get_path('purelib'), 'touchstone.pth'), 'w'))"
)


def folder_of(manager: str, target: str, files: _Tree) -> str:
    """The nearest folder that holds the manager's lockfile."""
    path, lockfiles = PurePosixPath(target), MANAGERS[manager].lockfiles
    holders = (str(up) for up in (path, *path.parents) if files.has(str(up), *lockfiles))
    folder = next(holders, None) if lockfiles else str(path)
    if folder is None:
        raise _unsupported(target, f"{manager} has no {lockfiles[0]} to install from; commit and push one")
    return folder


@dataclass
class _Locked:
    request: InstallRequest

    @property
    def name(self) -> str:
        lock = self.request.files.text(_join(self.request.folder, "yarn.lock"))
        return "yarn-berry" if self.request.manager == "yarn" and "\n__metadata:" in lock else self.request.manager

    def inputs(self) -> list[str]:
        is_input = re.compile("|".join(map(fnmatch.translate, _INSTALL_INPUTS))).match
        return [p for p in self.request.files.paths if "requirements/" in p or is_input(posixpath.basename(p))]

    def fetch(self, site: FetchSite) -> None:
        request = self.request
        users = {name: target.validation for name, target in request.users.items()}
        commands, variables = _install(self.name, request.folder, users, request.all_targets, request.files)
        for argv in commands:
            site.fetch(Step(argv=tuple(argv), cwd=request.folder, env=variables | self._variables(site)))

    def build(self, site: BuildSite) -> Installed:
        manager = MANAGERS[self.name]
        variables = self._variables(site) | dict(manager.offline)
        return Installed(manager=self.name, folder=self.request.folder, programs=manager.programs, variables=variables)

    def _variables(self, site: Site) -> dict[str, str]:
        return {name: value.format(tools=site.store) for name, value in MANAGERS[self.name].variables.items()}


installer = _Locked


def _install(
    name: str, folder: str, users: dict[str, list[Gate]], targets: Mapping[str, Target], tree: _Tree
) -> tuple[list[list[str]], dict[str, str]]:
    manager = MANAGERS[name]
    cautious = next(
        (user for user, gates in users.items() if not all(getattr(g, manager.consent) for g in gates)), None
    )
    if cautious and manager.hook_free is None:
        raise _unsupported(cautious, f"{name} cannot install without running packages' code; {_accept(manager)}")
    command = [*manager.command.split(), *((manager.hook_free or "").split() if cautious else ())]
    inside = [target.path for target in targets.values() if is_under(_join(target.path), folder)]
    commands = [command]
    if name == "uv":
        command += _test_selections([folder, *inside], tree)
    if name == "pip":
        commands = [["python3", "-m", "venv", ".venv"], command + _pip_arguments(folder, tree, cautious)]
    if manager.programs == ".venv/bin":
        sources = (_join(path, part) for path in inside for part in ("src", "."))
        commands.append(
            [".venv/bin/python", "-Ic", _ADD_TO_PATH, *(posixpath.relpath(path, folder) for path in sources)]
        )
    return commands, {"PDM_ONLY_BINARY": ":all:"} if name == "pdm" and cautious else {}


def _test_selections(folders: Sequence[str], tree: _Tree) -> list[str]:
    """Test runners are often in an extra or a group that is not installed by default."""
    options = set()
    for folder in dict.fromkeys(folders):
        with suppress(ValueError):
            project = document.loads(tree.text(_join(folder, "pyproject.toml")))
            extras = table(table(project.get("project")).get("optional-dependencies"))
            options |= {f"--extra={name}" for name in _FOR_TESTING if name in extras}
            options |= {f"--group={name}" for name in _FOR_TESTING if name in table(project.get("dependency-groups"))}
    return sorted(options)


def _pip_arguments(folder: str, tree: _Tree, cautious: str | None) -> list[str]:
    """`cautious` names a target that has not allowed hooks."""
    forms = ("requirements-{}.txt", "requirements_{}.txt", "{}-requirements.txt", "requirements/{}.txt")
    kinds = ("base", "common", "main", "local", "development", *_FOR_TESTING)
    names = ["requirements.txt", *(form.format(kind) for kind in kinds for form in forms)]
    files = [name for name in names if tree.has(folder, name)]
    if cautious and not files:
        fix = f"commit and push one that pins every version, or {_accept(MANAGERS['pip'])}"
        raise _unsupported(cautious, f"pip has no requirements.txt to install from; {fix}")
    for file in files if cautious else ():
        _check_pinned(_join(folder, file), tree, str(cautious), set())
    is_package = not cautious and any(tree.has(folder, name) for name in ("pyproject.toml", "setup.py"))
    # pip only warns of an extra that the project lacks.
    itself = ["-e", f".[{','.join(_FOR_TESTING)}]"] if is_package and "requirements.txt" not in files else []
    return [*itself, *(word for file in files for word in ("-r", file))]


def _check_pinned(file: str, tree: _Tree, target: str, seen: set[str]) -> None:
    """pip builds a folder or an address whatever its options say, and an open version is not a lock."""
    seen.add(file)
    for row in re.sub(r"\\\r?\n", " ", tree.text(file)).splitlines():
        line = re.sub(r"(^|\s)#.*", "", row).strip()
        if include := _INCLUDE.fullmatch(line):
            included = _join(posixpath.dirname(file), include[1])
            if included in tree.paths and included not in seen:
                _check_pinned(included, tree, target, seen)
            if included in seen:
                continue
        if line and not _PINNED.fullmatch(line) and not _INDEX_OPTION.fullmatch(line):
            fix = f"pin it as name==version, or {_accept(MANAGERS['pip'])}"
            raise _unsupported(
                target, f'{file} asks for "{line.split("@")[0][:60].strip()}", which is not locked; {fix}'
            )


def _accept(manager: Manager) -> str:
    return f"accept that with {manager.consent} = true on its gates"


def _unsupported(target: str, cause: str) -> Blocked:
    return Blocked("policy-unsupported", f"target.{target} has a gate that needs a locked install, but {cause}")


def _join(*parts: str) -> str:
    return posixpath.normpath(posixpath.join(*parts))
