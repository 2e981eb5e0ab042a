"""One install: choose the requirements, fetch them into a virtual environment, and build the projects offline."""

import fnmatch
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import count, pairwise
from pathlib import Path

import uv
from packaging.utils import canonicalize_version

from touchstone.config.gates import runs_tests
from touchstone.config.schema import Gate
from touchstone.core.errors import TouchstoneError
from touchstone.core.paths import is_under
from touchstone.core.prepared import Installed, Step
from touchstone.installers.python.builder import Builder, described
from touchstone.installers.python.editable import BUILD_FILES, COMPILED, rebuild_patterns
from touchstone.installers.python.locks import LOCKFILES, Lock, read_lock
from touchstone.installers.python.project import Project, folder_of, is_member, read_indexes, scan_of
from touchstone.installers.python.requirements import (
    ARCHIVES,
    CannotInstall,
    Indexes,
    Lines,
    Need,
    NeedsNetwork,
    Unreachable,
)
from touchstone.installers.python.resolver import Resolver
from touchstone.installers.python.selection import Selection, Selector
from touchstone.installers.python.solver import Solution, Solver
from touchstone.installers.python.steps import UV_SETTINGS, Steps, build_failure, end_of, write
from touchstone.ports.installer import HEAD, BuildSite, FetchSite, InstallRequest
from touchstone.stacks.ecosystems.python import MANIFESTS
from touchstone.stacks.ecosystems.python_tasks import read_tasks
from touchstone.stacks.folders import ROOT, basename, follow, join, parent
from touchstone.system.copies.bytecode import BYTECODE

_INPUTS = (
    *(*MANIFESTS, *BUILD_FILES, *LOCKFILES.values(), *COMPILED, *(f"*{end}" for end in ARCHIVES)),
    *("uv.toml", "tox.ini", "tox.toml", "noxfile.py", "pytest.ini", "pytest.toml", "*req*.txt", "*req*.in"),
)
_VERSION_FROM_GIT = re.compile(r"setuptools.scm|hatch.vcs|flit.scm|version(?:eer|ingit)|-versioning|source *= *.scm")
_IS_INPUT = re.compile("|".join(map(fnmatch.translate, _INPUTS)))
_IS_COMPILED = re.compile("|".join(map(fnmatch.translate, COMPILED)))
# `python -m venv` would add these, so projects use them without listing them.
_SEEDS = (Need("", "pip"), Need("", "setuptools", "<80", marker="python_version < '3.12'"))
_FROM_TOX = ("DJANGO_SETTINGS_MODULE",)
_NO_PACKAGE = re.compile(
    r"No file/folder found for package|does not contain any element|Readme path .* does not exist"
    r"|Multiple top-level (?:packages|modules) discovered|Unable to determine which files to ship"
)


@dataclass
class _Fetched:
    """`builds` has the command that builds each project, and the folder of its results."""

    steps: Steps
    solution: Solution
    is_partial: bool
    builds: dict[str, tuple[Step, Path]] = field(default_factory=dict)


class PythonInstaller:
    def __init__(self, request: InstallRequest) -> None:
        self._request, self._scan = request, scan_of(request.files)
        self._warnings: list[str] = []
        self._variables: dict[str, str] = {}
        self._resolved: dict[str, str] = {}
        self._paths: list[str] = []
        self._gates: dict[str, list[Gate]] = {request.folder: []}
        for target in request.users.values():
            folder = os.path.normpath(target.path)
            place = folder if self._scan.tree.has(folder, *MANIFESTS) else request.folder
            self._gates.setdefault(place, []).extend(target.validation)
        # An environment that is committed is the repository's code, and is left alone.
        names = (".venv" if number == 1 else f".venv-{number}" for number in count(1))
        taken = self._scan.tree.paths | self._scan.tree.folders
        self._name = next(name for name in names if join(request.folder, name) not in taken)

    def inputs(self) -> list[str]:
        paths, lines = self._request.files.paths, Lines(self._scan, Indexes())
        found = [
            path
            for path in paths
            if _IS_INPUT.match(basename(path)) or "requirements/" in path or "/workflows/" in path
            if is_under(path, self._request.folder) or not _is_compiled(path)
        ]
        for path in found:
            if path.endswith((".txt", ".in")) and "req" in path:
                lines.of_file(path, parent(path))
        manifests = (self._request.files.text(path) for path in found if basename(path) in BUILD_FILES)
        return sorted({*found, *lines.files, *([HEAD] if any(map(_VERSION_FROM_GIT.search, manifests)) else [])})

    def fetch(self, site: FetchSite) -> None:
        request, scan = self._request, self._scan
        online = all(gate.allow_build_hooks for gates in self._gates.values() for gate in gates)
        steps = Steps(site, request.tools, builds_online=online)
        indexes = read_indexes(scan, request.folder, request.manager)
        indexes.as_of = max(request.files.last_worked_on(request.folder), _well_supported_since(steps.python_version))
        path = join(request.folder, LOCKFILES[request.manager])
        lock = read_lock(path, scan.read.lockfile(path), indexes, steps.applies) if path in scan.tree.paths else Lock()
        builder = Builder(steps, indexes, lock)
        solver = Solver(scan, steps, builder, Resolver(steps, indexes, lock, builder.of_source))
        selection = self._select(solver, Lines(scan, indexes), is_locked=bool(lock.path))
        seeds = _SEEDS if request.manager == "pip" and not indexes.is_off else ()
        solution, left_out = solver.best(selection.required, list(dict.fromkeys([*selection.optional, *seeds])))
        self._warnings += [f"{k}, of {k.origin}, was left out: {why}" for k, why in left_out.items() if k not in seeds]
        self._note_versions(solution, lock, [*selection.required, *selection.optional])
        self._fetched = _Fetched(steps, solution, any(isinstance(why, Unreachable) for why in left_out.values()))
        for project in solution.projects.values():
            self._plan_build(project, builder)
        solver.resolver.install(self._environment(site.repo), solution.packages, list(solution.wheels.values()))

    def build(self, site: BuildSite) -> Installed:
        environment = self._environment(site.repo)
        rebuild, patterns = list[Step](), list[str]()
        for folder, project in self._fetched.solution.projects.items():
            if folder in self._fetched.builds and (done := self._build(site, project)):
                rebuild += done
                patterns += rebuild_patterns(folder, self._fetched.builds[folder][1], site.repo, self._scan.tree.paths)
            else:
                self._paths += [join(folder, "src"), folder]
        self._add_paths(site)
        # A patch that adds a dependency which is not installed must fail, even if the tests do not notice.
        check = self._offline_uv(site, "check")
        rebuild += [check] if rebuild and site.run(check, check=False).ok else []
        variables = {"VIRTUAL_ENV": str(environment), **self._variables}
        if self._request.manager == "uv":
            variables |= {"UV_PROJECT_ENVIRONMENT": str(environment), "UV_NO_SYNC": "1", "UV_OFFLINE": "1"}
        elif self._request.manager == "pdm":
            variables |= {"PDM_PYTHON": str(environment / "bin/python"), "PDM_CHECK_UPDATE": "false"}
        # Otherwise each copy would compile the dependencies and the tests again, and check their types from nothing.
        cache = site.cache / "python" / self._request.folder
        variables |= {"PYTHONPYCACHEPREFIX": str(cache / BYTECODE), "MYPY_CACHE_DIR": str(cache / "mypy")}
        return Installed(
            manager=self._request.manager,
            folder=self._request.folder,
            programs=f"{self._name}/bin",
            variables=variables,
            rebuild=tuple(rebuild),
            rebuild_on=tuple(patterns),
            resolved=self._resolved,
            warnings=tuple(self._warnings),
            is_partial=self._fetched.is_partial,
        )

    def _environment(self, repo: Path) -> Path:
        return repo / self._request.folder / self._name

    def _members(self) -> Iterator[str]:
        """The other projects of the workspace, which those under test may name."""
        request = self._request
        for folder in dict.fromkeys(map(parent, self._scan.tree.find("pyproject.toml".__eq__))):
            is_inside = folder not in (request.folder, ROOT) and is_under(folder, request.folder)
            if is_inside and is_member(self._scan, folder, request.folder):
                yield from [folder] if folder_of(request.manager, folder, request.files) == request.folder else []

    def _select(self, solver: Solver, lines: Lines, *, is_locked: bool) -> Selection:
        self._check_readable([join(folder, name) for folder in self._gates for name in ("pyproject.toml", "Pipfile")])
        members = self._members() if self._request.manager in ("uv", "pdm") else ()
        folders = dict.fromkeys([*self._gates, *members])
        whole = Selection([Need("", path=solver.project(folder).folder) for folder in folders], [])
        everything = [gate for gates in self._gates.values() for gate in gates]
        for folder, own in self._gates.items():
            tasks = read_tasks(self._scan, folder, solver.steps.python_version)
            programs = set(_programs(everything if folder == self._request.folder else own))
            selection = Selector(solver.project(folder), lines, tasks, is_locked).select(programs)
            whole.required += selection.required
            whole.optional += selection.optional
            if tasks and tasks[0].is_for_tests and any(map(runs_tests, own)):
                self._take_settings(tasks[0].variables, folder)
        self._check_readable(sorted(lines.files))
        return whole

    def _take_settings(self, variables: Mapping[str, str], folder: str) -> None:
        """Of what tox sets, takes only what says where the code under test and its settings are."""
        self._variables |= {name: variables[name] for name in _FROM_TOX if "{" not in variables.get(name, "{")}
        places = (follow(folder, each) for each in variables.get("PYTHONPATH", "").split(":") if each)
        self._paths += [place for place in places if place in self._scan.tree.folders]

    def _check_readable(self, paths: Sequence[str]) -> None:
        for path in paths:
            read = self._scan.read.toml if path.endswith(("toml", "Pipfile")) else self._scan.read.text
            read(path)
        for problem in self._scan.read.warnings:
            if problem.path in paths:
                cause = problem.message.replace("skipped, as", "cannot be installed from, as")
                raise TouchstoneError("install-failed", cause, path=problem.path, line=problem.line)

    def _note_versions(self, solution: Solution, lock: Lock, asked: Sequence[Need]) -> None:
        own = [need for project in solution.projects.values() for need in project.needs]
        pinned = [(need.name, need.versions[2:]) for need in (*asked, *own) if need.versions.startswith("==")]
        locked = [(name, version) for name, versions in lock.choices.items() for version in versions]
        fixed = {(name, canonicalize_version(version)) for name, version in (locked if lock.path else pinned)}
        self._resolved = {
            name: version
            for name, version in sorted(solution.versions.items())
            if (name, canonicalize_version(version)) not in fixed and name not in (*lock.commits, *lock.archives)
        }
        expected = {*lock.versions, *(need.name for need in own if not need.path)}
        stale = [f"{name} {version}" for name, version in self._resolved.items() if name in expected]
        if lock.path and stale:
            fix = "lock the project again, and commit the result"
            self._warnings.append(f"{lock.path} is out of date, so {', '.join(stale[:10])} had to be chosen; {fix}")

    def _plan_build(self, project: Project, builder: Builder) -> None:
        if not project.backend:
            return
        steps = self._fetched.steps
        try:
            tools = builder.environment_of(project)
        except CannotInstall as error:
            self._without_build(project, error)
            return
        out = steps.kept / f"project-{len(self._fetched.builds)}"
        argv = steps.hook("editable", tools, steps.site.repo / project.folder, out, project.backend)
        self._fetched.builds[project.folder] = Step(argv=argv, cwd=project.folder), out

    def _build(self, site: BuildSite, project: Project) -> list[Step]:
        """The steps that built and installed it; none for an application that turns out to be no package."""
        (build, out), online = self._fetched.builds[project.folder], self._fetched.steps.builds_online
        if not (done := site.run(build, check=False, online=online)).ok:
            self._without_build(project, build_failure(described(project), done, online=online))
            return []
        install = self._offline_uv(site, "install", "--no-deps", "--reinstall", "-r", str(out / "wheel.txt"))
        if not (done := site.run(install, check=False)).ok:
            raise TouchstoneError("install-failed", f"{described(project)} could not be installed:\n{end_of(done)}")
        return [build, install]

    def _without_build(self, project: Project, error: CannotInstall) -> None:
        """Many applications declare a backend that finds no package, and their developers never build them."""
        paths = (path for path in self._scan.tree.paths if is_under(path, project.folder))
        if isinstance(error, NeedsNetwork) and not any(map(_is_compiled, paths)):
            self._warnings.append(f"{str(error).splitlines()[0].rstrip(':')}. Until then its source is used as it is.")
        elif project.must_build and not _NO_PACKAGE.search(str(error)):
            raise error

    def _offline_uv(self, site: BuildSite, *arguments: str) -> Step:
        options = ("--no-config", "--no-cache", "--offline", "--python", str(self._environment(site.repo)))
        return Step(argv=(uv.find_uv_bin(), "pip", *arguments, *options), cwd=self._request.folder, env=UV_SETTINGS)

    def _add_paths(self, site: BuildSite) -> None:
        """Lets tests import an application's modules, wherever they are started."""
        environment = self._environment(site.repo).resolve()
        for packages in environment.glob("lib/*/site-packages") if self._paths else ():
            # Builds have run here, and may have left a link.
            if packages.resolve() == packages and environment.is_relative_to(site.repo.resolve()):
                (packages / "touchstone.pth").unlink(missing_ok=True)
                write(packages / "touchstone.pth", "".join(f"{site.repo / path}\n" for path in self._paths))


def _well_supported_since(python: str) -> datetime:
    """A year after that Python's release (October 2022 for 3.11). Older packages may not run on it."""
    return datetime(2012 + int(python.split(".")[1]), 10, 1, tzinfo=UTC)


def _is_compiled(path: str) -> bool:
    return bool(_IS_COMPILED.match(basename(path)))


def _programs(gates: Sequence[Gate]) -> Iterator[str]:
    """What each gate starts: `uv run pytest`, `python -m pytest` and `.venv/bin/pytest` all give pytest."""
    for words in (gate.argv for gate in gates):
        yield basename(words[0])
        yield from (word for before, word in pairwise(words) if before in ("run", "-m"))
