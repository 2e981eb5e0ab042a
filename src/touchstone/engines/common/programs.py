"""Finds an agent CLI: in its maker's wheel beside Touchstone, else on PATH."""

import importlib.util
import shutil
from dataclasses import dataclass
from pathlib import Path

from touchstone.core.errors import TouchstoneError

WHEELS = {"claude": ("claude_agent_sdk", "_bundled/claude"), "codex": ("codex_cli_bin", "bin/codex")}


@dataclass(frozen=True)
class Program:
    """`installation` is all that it must read of itself."""

    path: Path
    installation: Path


def find_program(name: str) -> Program:
    package, place_in_package = WHEELS[name]
    spec = importlib.util.find_spec(package)
    for folder in (spec and spec.submodule_search_locations) or ():
        if (bundled := Path(folder, place_in_package)).is_file():
            return Program(bundled.resolve(), Path(folder).resolve())
    if found := shutil.which(name):
        path = Path(found).resolve()
        return Program(path, _installation(path))
    install = f"run `pipx install --force '.[{name}]'` in Touchstone's clone"
    message = f"{name} is not installed; {install}, or put {name} on PATH"
    raise TouchstoneError("engine-missing", message)


def _installation(program: Path) -> Path:
    """An npm launcher, like Codex's own package, starts binaries from folders near it."""
    for folder in program.parents:
        if folder.parent.name == "node_modules" or (folder / "codex-package.json").is_file():
            return folder
    return program
