"""Finds an agent CLI: in its maker's wheel beside Touchstone, else on PATH."""

import importlib.util
import shutil
from dataclasses import dataclass
from pathlib import Path

from touchstone.core.catalog import AGENTS
from touchstone.core.errors import TouchstoneError


@dataclass(frozen=True)
class Program:
    """`installation` is all that it must read of itself."""

    path: Path
    installation: Path


def find_program(name: str) -> Program:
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
