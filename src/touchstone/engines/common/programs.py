"""Finds an engine's program, and builds the errors for one that fails."""

import importlib.util
import shutil
from dataclasses import dataclass
from pathlib import Path

from touchstone.core.catalog import AGENTS
from touchstone.core.errors import TouchstoneError, Transient
from touchstone.system.process import Completed
from touchstone.system.secrets import safe_to_show

_EXCERPT_CHARACTERS = 600


@dataclass(frozen=True)
class Program:
    """An agent CLI, and the file or folder that the sandbox must let it read."""

    path: Path
    installation: Path


def find_program(name: str) -> Program:
    """Looks in the vendor's Python package, then on PATH."""
    agent = AGENTS[name]
    spec = importlib.util.find_spec(agent.package)
    for folder in (spec and spec.submodule_search_locations) or ():
        if (bundled := Path(folder, agent.path_in_package)).is_file():
            return Program(bundled.resolve(), Path(folder).resolve())
    if found := shutil.which(name):
        path = Path(found).resolve()
        return Program(path, _installation(path, agent.root_marker))
    install = f"run `pipx install --force '.[{name}]'` in Touchstone's clone"
    message = f"{name} is not installed; {install}, or put {name} on PATH"
    raise TouchstoneError("engine-missing", message)


def _installation(program: Path, marker: str | None) -> Path:
    """The package that holds the program, if any: a launcher starts binaries from folders near it."""
    for folder in program.parents:
        if folder.parent.name == "node_modules" or (marker and (folder / marker).is_file()):
            return folder
    return program


def excerpt(text: str) -> str:
    """The end of a program's output, where the cause usually is, on one line."""
    words = " ".join(safe_to_show(text).split())
    return words if len(words) <= _EXCERPT_CHARACTERS else "…" + words[-_EXCERPT_CHARACTERS:]


def timed_out(program: str, seconds: int) -> Transient:
    message = f"{program} did not finish within {seconds} s; raise the engine's timeout_seconds"
    return Transient("engine-timeout", message)


def exited(program: str, done: Completed, cause: str) -> TouchstoneError:
    message = f"{program} exited with {done.code}: {excerpt(cause) or 'it printed nothing'}"
    return TouchstoneError("engine-failed", message)
