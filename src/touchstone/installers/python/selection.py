"""Chooses what to install beside a project's own dependencies: what its tests and its other gates need."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from packaging.utils import canonicalize_name

from touchstone.installers.python.project import Project
from touchstone.installers.python.requirements import Indexes, Lines, Need, names_in
from touchstone.stacks.ecosystems.python_gates import TEST_FILE, pytest_settings
from touchstone.stacks.ecosystems.python_requirements import requirements_files
from touchstone.stacks.ecosystems.python_tasks import EVERY
from touchstone.stacks.ecosystems.python_tox import Task
from touchstone.stacks.folders import basename, join, kind_of, relative

CHECKERS = ("ruff", "flake8", "mypy", "pyright", "basedpyright", "pylint", "black", "isort", "ty")
RUNNERS = ("pytest", "coverage", "nose2", "tox", "nox")
_MAIN = re.compile(r"|base|common|main|core|default|packages")
_TESTS = re.compile(r"(?:(?:dev|unit|py|ci)-?)?test(?:s|ing)?(?:-(?:core|base|common|unit|dev))?|unit")
_DEVELOPMENT = re.compile(r"dev(?:el|elop|elopment)?|local|ci|prod(?:uction)?")
_UNWANTED = re.compile(
    r"\b(?:docs?|documentation|sphinx|mkdocs|release|publish|packaging|deploy|build|pre-commit|bench\w*|examples?"
    r"|notebooks?|min\w*|lowest|oldest|random|integration|e2e|gpu|cuda|win\w*|py2\d?)\b"
)
_TOOLING = re.compile(
    r".*sphinx.*|mkdocs.*|mkdocstrings.*|furo|myst-.*|pdoc3?|twine|towncrier|scriv|bump.*version|zest-releaser"
    r"|python-semantic-release|commitizen|pre-commit.*|prek|tox(?:-.*)?|nox(?:-.*)?|coveralls|python-coveralls|codecov"
    r"|pip-tools|pip-audit|safety|cibuildwheel|ipdb|pdbpp|pudb|jupyter(?:lab)?|notebook|poetry|pdm|hatch|pipenv|uv"
)
_CHECKS_AS_TESTS = re.compile(r"pytest-(ruff|mypy|flake8|black|pylint|isort|checkdocs|enabler)")
_PLUGINS = {
    "pytest-cov": r"--(?:no-)?cov\b",
    "pytest-xdist": r"[\s'\"]-n ?(?:\d|auto|logical)|--numprocesses|--dist\b",
    "pytest-asyncio": r"asyncio[_-]mode",
    "pytest-timeout": r"--timeout\b",
    "pytest-django": r"DJANGO_SETTINGS_MODULE",
}
_IMPORT = re.compile(rb"^(?:from|import) (\w+)", re.MULTILINE)
_FILES_SAMPLED = 40


@dataclass
class Selection:
    """The install fails without `required`. `optional` are in the order in which they win a conflict."""

    required: list[Need]
    optional: list[Need]


@dataclass(frozen=True)
class Selector:
    project: Project
    lines: Lines
    tasks: Sequence[Task]
    is_locked: bool

    def select(self, programs: Collection[str]) -> Selection:
        """`programs` are the words of the gates' commands."""
        main = [name for name in self._names() if _MAIN.fullmatch(name)]
        basics = [need for name in main for need in self._list(name, extras=False)]
        tools = [name for name in (*RUNNERS, *CHECKERS) if name in programs]
        tests = self._for_tests()
        development = [name for name in self._names() if self._is_for_development(name)]
        is_package = self.project.must_build
        others = [*(basics if is_package else ()), *(need for name in development for need in self._list(name))]
        optional = [*tests, *(need for need in others if _is_wanted(need, tools)), *self._imported_by_tests()]
        optional = [need for need in optional if not self._is_unused_lint_plugin(need)]
        for tool in (tool for tool in tools if tool in CHECKERS):
            optional += [need for need in self._for_checker(tool, optional) if _is_wanted(need, tools)]
        optional += self._pytest_plugins() if "pytest" in tools else []
        required = [] if is_package else basics
        for tool in tools:
            listed = [need for need in (*optional, *self._everything()) if need.name == tool and not need.marker]
            (required if tool in RUNNERS else optional).append(listed[0] if listed else Need("its gates", tool))
        return Selection(required, optional)

    def _files(self) -> dict[str, list[str]]:
        """Requirements files by what they are for: both requirements-dev.txt and requirements/dev.in by "dev"."""
        scan, folder = self.lines.scan, self.project.folder
        paths = requirements_files(scan, folder)
        for inner in ("tests", "test", "testing", "ci", ".ci", "dev", "reqs", "requirements.d"):
            paths += requirements_files(scan, join(folder, inner))
        found: dict[str, list[str]] = {}
        for path in paths:
            stem = relative(path, folder).rpartition(".")[0]
            if not (path.endswith(".in") and f"{path[:-3]}.txt" in paths):
                words = [word for word in re.split(r"[\W_]+", stem.lower()) if word and not word.startswith("req")]
                found.setdefault("-".join(words), []).append(path)
        # Beside a lockfile, requirements.txt is an export of it.
        return {name: paths for name, paths in found.items() if name or not self.is_locked}

    def _names(self) -> list[str]:
        return list(dict.fromkeys([*self._files(), *self.project.groups, *self.project.extras]))

    def _list(self, name: str, *, extras: bool = True) -> list[Need]:
        """What the requirements files, the group and the extra of this name ask for."""
        project = self.project
        in_files = [need for path in self._files().get(name, ()) for need in self.lines.of_file(path, project.folder)]
        return self._with_extras_expanded(
            [*in_files, *project.groups.get(name, ()), *self._extras([name] if extras else [])]
        )

    def _extras(self, names: Iterable[str]) -> list[Need]:
        return [need for name in names for need in self.project.extras.get(canonicalize_name(name), ())]

    def _with_extras_expanded(self, needs: Iterable[Need]) -> list[Need]:
        """Replaces each of the project's own extras with its requirements, so that each can be left out alone."""
        queue, seen, found = list(needs), set[str](), []
        for need in queue:
            is_itself = need.path == self.project.folder or (need.name and need.name == self.project.name)
            if is_itself and not need.marker:
                queue += self._extras(name for name in need.extras if name not in seen)
                seen.update(need.extras)
            else:
                found.append(need)
        return found

    def _everything(self) -> Iterator[Need]:
        """All that the groups and extras list, which reads no file and so takes in no option of pip's."""
        yield from (need for each in (self.project.groups, self.project.extras) for k in each for need in each[k])

    def _is_for_development(self, name: str) -> bool:
        is_usual = name in self.project.usual_groups and not _UNWANTED.search(name)
        return is_usual or bool(_DEVELOPMENT.fullmatch(name))

    def _for_tests(self) -> list[Need]:
        names = [name for name in self._names() if _TESTS.fullmatch(name)]
        names = names or [name for name in self._names() if "test" in name and not _UNWANTED.search(name)]
        needs = [need for name in names for need in self._list(name)]
        files = dict.fromkeys(task.path for task in self.tasks if task.is_for_tests)
        for path in files:
            tasks = [task for task in self.tasks if task.is_for_tests and task.path == path]
            for task in tasks[:1] if path.endswith((".yml", ".yaml")) else tasks:
                needs += [need for need in self._of_task(task) if _is_wanted(need, ())]
        return needs

    def _of_task(self, task: Task) -> list[Need]:
        project = self.project
        listed = [need for line in task.lines for need in self.lines.of_line(line, task.path, project.folder)]
        listed = [replace(need, versions="") if self.is_locked else need for need in listed if not need.fault]
        every = [name for name in project.extras if not _UNWANTED.search(name)] if EVERY in task.extras else []
        groups = [need for name in names_in(" ".join(task.groups)) for need in project.groups.get(name, ())]
        return self._with_extras_expanded([*listed, *groups, *self._extras([*task.extras, *every])])

    def _for_checker(self, tool: str, chosen: Sequence[Need]) -> list[Need]:
        """The list in which the project keeps the tool, which also has its plugins and its stubs."""
        # Reading a file takes in its options, which must count only for the file that is chosen.
        trial = replace(self, lines=Lines(self.lines.scan, Indexes()))

        def has_tool(needs: Sequence[Need]) -> bool:
            return any(need.name == tool for need in needs)

        for task in self.tasks:
            if task.arguments_of(tool) is not None and has_tool(trial._of_task(task)):
                return self._of_task(task)
        names = (name for name in self._names() if not _UNWANTED.search(name) and has_tool(trial._list(name)))
        return [] if has_tool(chosen) else next(map(self._list, names), [])

    def _imported_by_tests(self) -> list[Need]:
        """What a test imports and any extra or group lists. A name that nothing lists is never installed."""
        scan = self.lines.scan
        paths = scan.tree.walk(self.project.folder, lambda child: bool(kind_of(basename(child))))
        tests = [path for path in paths if TEST_FILE.search(path) or basename(path) == "conftest.py"]
        sources = (scan.read.source(path) for path in tests[:_FILES_SAMPLED])
        modules = {canonicalize_name(name.decode()) for source in sources for name in _IMPORT.findall(source)}
        names = {form.format(module) for module in modules for form in ("{}", "py{}", "python-{}")}
        first = {need.name: need for need in reversed(list(self._everything())) if need.name != self.project.name}
        return [replace(need, versions="") for name, need in first.items() if name in names]

    def _is_unused_lint_plugin(self, need: Need) -> bool:
        """Whether it is a plugin that would add lint checks to the tests, although pytest's settings ask for none."""
        found = _CHECKS_AS_TESTS.fullmatch(need.name)
        return bool(found and f"--{found[1]}" not in pytest_settings(self.lines.scan, self.project.folder))

    def _pytest_plugins(self) -> list[Need]:
        settings = pytest_settings(self.lines.scan, self.project.folder)
        return [Need("pytest's settings", name) for name, sign in _PLUGINS.items() if re.search(sign, settings)]


def _is_wanted(need: Need, tools: Collection[str]) -> bool:
    return need.name in tools or not (need.name in CHECKERS or _TOOLING.fullmatch(need.name))
