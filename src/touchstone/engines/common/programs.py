"""Finds an engine's program, and builds the errors for one that fails."""

import importlib.util
import json
import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from touchstone.core.catalog import AGENTS
from touchstone.core.errors import TouchstoneError, Transient
from touchstone.system.process import Completed
from touchstone.system.programs import own_program
from touchstone.system.resources import resource
from touchstone.system.secrets import safe_to_show

RESULT_VARIABLE = "TOUCHSTONE_RESULT"
_EXCERPT_CHARACTERS = 600


@dataclass(frozen=True)
class Program:
    """An agent CLI, the file or folder that the sandbox must let it read, and the Node that runs it if it needs one."""

    path: Path
    installation: Path
    node: Path | None = None

    @property
    def argv(self) -> list[str]:
        return [str(each) for each in (self.node, self.path) if each]

    @property
    def readable(self) -> list[Path]:
        return [each for each in (self.installation, self.node) if each]


def find_program(name: str) -> Program:
    """Looks in the vendor's Python package or beside Touchstone's own program, then on PATH."""
    agent = AGENTS[name]
    spec = importlib.util.find_spec(agent.package) if agent.package else None
    for folder in (spec and spec.submodule_search_locations) or ():
        if (bundled := Path(folder, agent.path_in_package)).is_file():
            return Program(bundled.resolve(), Path(folder).resolve())
    if found := (agent.npm_package and own_program(name)) or shutil.which(name):
        path = Path(found).resolve()
        installation = installation_of(path, agent.root_marker)
        needs_node = agent.npm_package and path.suffix == ".js"
        return Program(path, installation, _node(name, installation) if needs_node else None)
    raise TouchstoneError("engine-missing", f"{name} is not installed; {how_to_install(name)}, or put {name} on PATH")


def how_to_install(name: str) -> str:
    if package := AGENTS[name].npm_package:
        locked = json.loads((resource("images") / "npm" / name / "package.json").read_bytes())
        (version,) = set((locked.get("dependencies") or locked["optionalDependencies"]).values())
        return f"run `npm install --global {package}@{version}`"
    return f"run `pipx install --force '.[{name}]'` in Touchstone's clone"


def installation_of(program: Path, marker: str | None = None) -> Path:
    """The package that holds the program, if any: a launcher starts binaries from folders near it."""
    for folder in program.parents:
        if folder.parent.name == "node_modules" or (marker and (folder / marker).is_file()):
            return folder
    return program


def _node(name: str, installation: Path) -> Path:
    """The one that `images/npm/install.sh` linked, or else the runner's. The sandbox's PATH has the repository's."""
    linked = [str(installation.parents[1])] if installation.parent.name == "node_modules" else []
    if found := shutil.which("node", path=os.pathsep.join([*linked, *os.get_exec_path()])):
        return Path(found).resolve()
    raise TouchstoneError("engine-missing", f"{name} needs Node 20 or newer; install it, and put node on PATH")


def not_found(program: str) -> TouchstoneError:
    message = (
        f"the engine's program {program!r} was not found or is not executable; "
        "install it, or in a container add it to the member's image"
    )
    return TouchstoneError("engine-missing", message)


def named_files(argv: Sequence[str]) -> list[Path]:
    # Unlike Path.is_file, this is false for an inline script too long to be a name.
    return [Path(word) for word in argv if word.startswith("/") and os.path.isfile(word)]  # noqa: PTH113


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
