"""Works out, from files alone, which locked installs the enabled gates need."""

import fnmatch
import hashlib
import posixpath
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from touchstone.config.schema import Gate, Target
from touchstone.config.toml import document
from touchstone.config.toml.document import table
from touchstone.core.errors import Blocked
from touchstone.core.paths import is_under
from touchstone.core.run_state import Install
from touchstone.pipeline.prepare.managers import MANAGERS, Manager
from touchstone.system.mirror import Mirror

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


@dataclass
class _Tree:
    mirror: Mirror
    commit: str

    @property
    def files(self) -> Mapping[str, str]:
        return self.mirror.files(self.commit)

    def text(self, path: str) -> str:
        return (self.mirror.read_file(self.commit, path) or b"").decode("utf-8-sig", errors="replace")

    def has(self, folder: str, name: str) -> bool:
        return _join(folder, name) in self.files


def plan_installs(targets: Mapping[str, Target], mirror: Mirror, commit: str) -> list[Install]:
    """The installs, one for each lockfile. Hooks run only if every gate that shares the install allows them."""
    tree = _Tree(mirror, commit)
    wanted: dict[tuple[str, str], dict[str, list[Gate]]] = {}
    for name, target in targets.items():
        gates = [gate for gate in target.validation if gate.enabled and gate.preparation == "locked-install"]
        for place in _places(name, target, tree) if gates else ():
            wanted.setdefault(place, {})[name] = gates
    return [_install(*place, users, targets, tree) for place, users in sorted(wanted.items())]


def digest_of(installs: Sequence[Install], mirror: Mirror, commit: str, location: Path) -> str:
    """Changes with all that could change the result: the lockfiles, the manifests, the commands and the tools."""
    is_input = re.compile("|".join(map(fnmatch.translate, _INSTALL_INPUTS))).match
    inputs = {
        path: entry
        for path, entry in mirror.files(commit).items()
        if "requirements/" in path or is_input(posixpath.basename(path))
    }
    programs = sorted({"node", "python3", *(install.commands[0][0] for install in installs)})
    tools = [(found, Path(found).stat().st_mtime_ns) for found in filter(None, map(shutil.which, programs))]
    return hashlib.sha256(ascii((installs, inputs, tools, str(location))).encode()).hexdigest()[:16]


def _places(name: str, target: Target, tree: _Tree) -> Iterator[tuple[str, str]]:
    """For each of the target's managers: its name, and the nearest folder that holds its lockfile."""
    path = PurePosixPath(target.path)
    if not target.package_managers:
        raise _unsupported(name, "it names no package manager; set its package_managers")
    for manager in target.package_managers:
        lockfiles = MANAGERS[manager].lockfiles
        holders = (str(up) for up in (path, *path.parents) if any(tree.has(str(up), file) for file in lockfiles))
        folder = next(holders, None) if lockfiles else str(path)
        if folder is None:
            raise _unsupported(name, f"{manager} has no {lockfiles[0]} to install from; commit and push one")
        berry = manager == "yarn" and "\n__metadata:" in tree.text(_join(folder, "yarn.lock"))
        yield "yarn-berry" if berry else manager, folder


def _install(
    name: str, folder: str, users: dict[str, list[Gate]], targets: Mapping[str, Target], tree: _Tree
) -> Install:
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
    variables = {"PDM_ONLY_BINARY": ":all:"} if name == "pdm" and cautious else {}
    return Install(manager=name, folder=folder, commands=tuple(map(tuple, commands)), variables=variables)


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
            if included in tree.files and included not in seen:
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
