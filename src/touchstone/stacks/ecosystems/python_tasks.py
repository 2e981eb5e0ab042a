"""Reads how a Python project runs its tests and checks: from tox, Hatch, nox, its workflows and its Makefile."""

import ast
import re
from collections.abc import Iterator, Sequence

from touchstone.config.toml.document import Data, array, table
from touchstone.stacks.ecosystems.python_tox import Task, tox_tasks, words_of
from touchstone.stacks.folders import ROOT, WORKFLOW_FOLDERS, follow, join
from touchstone.stacks.reader import dig, string, strings
from touchstone.stacks.scan import Scan

EVERY = "*"
"""Stands for all extras or all groups."""
_TEST_NAME = re.compile(r"(?:py|unit|run)?[-_]?tests?|unit")
_RUNS_TESTS = re.compile(r"\b(?:pytest|py\.test|unittest|tox|nox|runtests|(?:make|run|manage\.py) tests?)\b|/test\b")
_UNUSUAL_JOB = re.compile(r"integration|e2e|downstream|bench|nightly|release|publish|deploy|docs|min|lowest|oldest")
_SERVICES = {"postgresql": re.compile(r"postgres|postgis|pgvector"), "redis": re.compile(r"redis|valkey")}
# An option that is not known here may take a value, which must not be installed as a package.
_TAKES_A_VALUE = re.compile(
    r"-[cpCt]|--(?!(?:upgrade|user|quiet|verbose|system|pre|editable|requirement|force-reinstall|prefer-binary"
    r"|all-extras|require-hashes|break-system-packages|disable-pip-version-check|no-(?!binary).*)$).*"
)


def read_tasks(scan: Scan, folder: str, python: str = "") -> list[Task]:
    """The project's tasks, with the most informative first. A file that cannot be read is passed over silently."""
    before = len(scan.read.warnings)
    tasks = [
        *tox_tasks(scan.read, folder, python),
        *_hatch_tasks(scan, folder),
        *_nox_tasks(scan, folder),
        *_workflow_tasks(scan, folder),
        *_make_tasks(scan, folder),
    ]
    del scan.read.warnings[before:]
    return tasks


def _hatch_tasks(scan: Scan, folder: str) -> Iterator[Task]:
    path = join(folder, "hatch.toml" if scan.tree.has(folder, "hatch.toml") else "pyproject.toml")
    data = scan.read.toml(path)
    environments = table(data.get("envs") or dig(data, "tool", "hatch", "envs"))
    for name, own in environments.items():
        template = string(dig(own, "template")) or ("" if name.startswith("hatch-") else "default")
        settings = table(environments.get(template)) | table(own)
        scripts = [row for each in table(settings.get("scripts")).values() for row in strings(each) or [string(each)]]
        yield Task(
            path,
            name,
            commands=[words_of(re.sub(r"\{args(?::([^{}]*))?\}", r"\1", row)) for row in scripts],
            lines=[*strings(settings.get("dependencies")), *strings(settings.get("extra-dependencies"))],
            extras=strings(settings.get("features")),
            groups=strings(settings.get("dependency-groups")),
            is_for_tests=name in ("default", "hatch-test") or bool(_TEST_NAME.fullmatch(name)),
        )


def _nox_tasks(scan: Scan, folder: str) -> Iterator[Task]:
    path = join(folder, "noxfile.py")
    for session in (node for node in scan.read.python(path) if isinstance(node, ast.FunctionDef)):
        task = Task(path, session.name, is_for_tests=bool(_TEST_NAME.fullmatch(session.name)))
        for call in (node for node in ast.walk(session) if isinstance(node, ast.Call)):
            words = [str(each.value) if isinstance(each, ast.Constant) else "$" for each in call.args]
            match getattr(call.func, "attr", ""):
                case "install":
                    _add_command(task, ["pip", "install", *words])
                case "run" | "run_install" | "run_always":
                    _add_command(task, words)
        yield task


def _workflow_tasks(scan: Scan, folder: str) -> Iterator[Task]:
    paths = (join(at, name) for at in WORKFLOW_FOLDERS for name in scan.tree.names_in(at))
    for path in (path for path in paths if path.endswith((".yml", ".yaml"))):
        workflow = scan.read.yaml(path)
        for name, job in table(workflow.get("jobs")).items():
            usual = string(dig(job, "defaults", "run", "working-directory"))
            usual = usual or string(dig(workflow, "defaults", "run", "working-directory"))
            steps = [table(step) for step in array(dig(job, "steps"))]
            own = [step for step in steps if follow(ROOT, string(step.get("working-directory")) or usual) == folder]
            if own:
                yield _job_task(path, name, table(job), own)


def _job_task(path: str, name: str, job: Data, steps: Sequence[Data]) -> Task:
    task = Task(path, name)
    for step in steps:
        script = re.sub(r"\$\{\{.*?\}\}", "$", string(step.get("run"))).replace("\\\n", " ")
        for row in re.split(r"\n|&&|;\s+(?:then\s|else\s|fi\b|(?=python|pip|uv))", script):
            words = words_of(row)
            # What is installed under a condition is for one part of the matrix.
            if "if" not in step or "install" not in words:
                _add_command(task, words)
    runs_tests = any(_RUNS_TESTS.search(" ".join(words)) for words in task.commands)
    task.is_for_tests = runs_tests and not _UNUSUAL_JOB.search(f"{path.rpartition('/')[2]} {name}".lower())
    images = " ".join(string(dig(each, "image")) for each in table(job.get("services")).values())
    task.services = [service for service, image in _SERVICES.items() if image.search(images)]
    return task


def _make_tasks(scan: Scan, folder: str) -> Iterator[Task]:
    path = join(folder, "Makefile")
    for name, recipe in re.findall(r"(?m)^([\w-]+):.*\n((?:\t.*\n?)+)", scan.read.text(path).replace("\\\n", " ")):
        commands = [words_of(row.strip().lstrip("@-")) for row in recipe.splitlines()]
        yield Task(path, name, commands, is_for_tests=bool(_TEST_NAME.fullmatch(name)))


def _add_command(task: Task, words: Sequence[str]) -> None:
    at = next((at for at in range(1, len(words)) if words[at] in ("install", "sync")), 0)
    installer = words[at - 1] if at else ""
    rest = [part for word in words[at + 1 :] for part in (word.split("=", 1) if word.startswith("--") else [word])]
    if re.fullmatch(r"pip3?", installer):
        _add_selections(task, rest)
        task.lines += _pip_lines(rest)
    elif installer in ("uv", "poetry", "pdm"):
        _add_selections(task, rest)
    elif words:
        _add_selections(task, words if list(words[:2]) == ["uv", "run"] else ())
        task.commands.append(list(words))


def _add_selections(task: Task, words: Sequence[str]) -> None:
    for option, value in zip(words, [*words[1:], ""], strict=False):
        names = re.findall(r"[\w.-]+", value)
        if option in ("--extra", "--extras", "-E"):
            task.extras += names
        elif option in ("--group", "--with", "-G", "-dG"):
            task.groups += names
            task.extras += [EVERY] if value == ":all" else []
        elif option == "--all-extras":
            task.extras.append(EVERY)


def _pip_lines(words: Sequence[str]) -> Iterator[str]:
    # Packages from another index are not to be looked for in the usual one.
    if {"-i", "--index-url", "--extra-index-url", "-f", "--find-links", "--dry-run"} & set(words):
        return
    for before, word in zip(["", *words], words, strict=False):
        if "$" in word or _TAKES_A_VALUE.fullmatch(before):
            continue
        if before in ("--requirement", "-r", "-Ur"):
            yield f"-r {word}"
        elif word.startswith(("-r", "-e")) and word[2:]:
            yield f"{word[:2]} {word[2:]}"
        elif not word.startswith("-") and "*" not in word.partition("=")[0]:
            yield word
