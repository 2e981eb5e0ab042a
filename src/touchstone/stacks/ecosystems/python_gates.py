"""The gates that a Python project really has."""

import re
from collections.abc import Collection, Sequence

from touchstone.core.targets import TEST
from touchstone.stacks.folders import ROOT, basename, join, parent
from touchstone.stacks.model import ProposedGate
from touchstone.stacks.package import gate
from touchstone.stacks.reader import dig
from touchstone.stacks.survey import Survey

_TEST_FILE = re.compile(r"(?:^|/)(?:test_[^/]*|[^/]*_test|tests)\.py$")
_PYTEST_SETTINGS = ("pytest.ini", ".pytest.ini", "pytest.toml")
_PYTEST_STYLE = re.compile(rb"^(?:import pytest|from pytest|(?:async )?def test_)", re.MULTILINE)
_FILES_SAMPLED = 10


def python_gates(
    survey: Survey, folder: str, manager: str | None, files: Sequence[str], available: Collection[str]
) -> list[ProposedGate]:
    """`files` are the project's own, relative to it. `available` names the packages that its install asks for."""
    if manager is None:
        return []
    run = () if manager == "pip" else (manager, "run")
    tool = run or ("python", "-m")
    install = bool(available or run)
    manage = next((path for path in files if basename(path) == "manage.py" and "django" in available), None)
    django = (*run, "python", "manage.py")
    tests = [path for path in files if _TEST_FILE.search(path)]
    gates = []
    match _runner(survey, folder, files, tests, available, has_manage=bool(manage)):
        case "pytest":
            gates.append(gate((*tool, "pytest"), TEST, install=True))
            if not any("pytest" in name for name in available):
                fix = "list it with the project's other test dependencies before you enable that gate"
                survey.read.warn("runner-unlisted", folder, f"its tests need pytest, which nothing installs; {fix}")
        case "django":
            gates.append(gate((*django, "test", "--noinput"), TEST, install=True, cwd=parent(manage or "")))
        case "unittest":
            gates.append(gate((*run, "python", "-m", "unittest", *_discovery(tests, files)), TEST, install=install))
    if manage:
        gates.append(gate((*django, "check"), "application-settings", install=True, cwd=parent(manage)))
    if "ruff" in available and any(path.endswith(".py") for path in files):
        gates.append(gate((*tool, "ruff", "check", "--no-fix"), "package-executable", install=True))
    return gates


def _runner(
    survey: Survey,
    folder: str,
    files: Sequence[str],
    tests: Sequence[str],
    available: Collection[str],
    *,
    has_manage: bool,
) -> str | None:
    settings = _pytest_settings(survey, folder)
    if not tests:
        return "pytest" if "python_files" in settings else None
    is_set_up = settings or any(basename(path) == "conftest.py" for path in files)
    if has_manage and not is_set_up and "pytest-django" not in available:
        return "django"
    if is_set_up or any(name == "pytest" or name.startswith("pytest-") for name in available):
        return "pytest"
    sampled = [join(folder, path) for path in tests[:_FILES_SAMPLED]]
    survey.tree.preload(sampled)
    sources = [survey.read.source(path) for path in sampled]
    if any(map(_PYTEST_STYLE.search, sources)):
        return "pytest"
    return "unittest" if any(b"unittest" in source for source in sources) else None


def _pytest_settings(survey: Survey, folder: str) -> str:
    """The text of pytest's settings; empty if the project has none."""
    in_pyproject = dig(survey.read.toml(join(folder, "pyproject.toml")), "tool", "pytest")
    texts = {name: survey.read.source(join(folder, name)) for name in (*_PYTEST_SETTINGS, "tox.ini", "setup.cfg")}
    in_files = [text for text in texts.values() if re.search(rb"(?m)^\[(?:tool:)?pytest\]", text)]
    return "".join(str(each) for each in (in_pyproject, *in_files) if each is not None)


def _discovery(tests: Sequence[str], files: Collection[str]) -> tuple[str, ...]:
    """unittest searches only packages, so it starts in the innermost plain folder around the tests."""
    start = parent(tests[0])
    while start != ROOT and join(start, "__init__.py") in files:
        start = parent(start)
    pattern = () if any(basename(path).startswith("test") for path in tests) else ("-p", "*_test.py")
    return ("discover", *(() if start == ROOT else ("-s", start)), *pattern)
