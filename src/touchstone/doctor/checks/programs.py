"""Whether programs can be started, seen from inside the sandbox. None of them is run."""

import json
import posixpath
import shutil
import sys
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from touchstone.core.container import in_container
from touchstone.core.errors import TouchstoneError
from touchstone.doctor.results import Result, failed, passed
from touchstone.doctor.subject import Subject
from touchstone.engines.common.programs import excerpt
from touchstone.ports.sandbox import Command, Role
from touchstone.system import debian

_SECONDS = 60
# For each program, what is out of reach: the program itself, its interpreter, or nothing.
_LOOK = """
import json, os, shutil, sys

def obstacle(name, depth=0):
    try:
        with open(shutil.which(name) or "", "rb") as file:
            start = file.readline(256)
    except OSError:
        return name
    words = os.fsdecode(start[2:]).split() if start.startswith(b"#!") and depth < 4 else []
    if words and os.path.basename(words[0]) == "env":
        words = [word for word in words[1:] if word[0] != "-" and "=" not in word]
    return obstacle(words[0], depth + 1) if words else None

print(json.dumps({name: obstacle(name) for name in sys.argv[1:]}))
"""


def inspect_programs(
    subject: Subject, id: str, programs: Mapping[str, str], role: Role, installed: Collection[str] = ()
) -> Iterator[Result]:
    """Checks `programs`, given with their working folders. Those in `installed` may come from a later install."""
    own = {name for name in programs if "/" in name and not name.startswith("/")}
    obstacles = _obstacles(subject, [name for name in programs if name not in own], role)
    obstacles |= {name: name for name in own if _is_uncommitted(subject, posixpath.join(programs[name], name))}
    awaited = [name for name in obstacles if name in installed]
    failures = [
        _failure(id, name, obstacle, name in own) for name, obstacle in obstacles.items() if name not in awaited
    ]
    found = [name for name in programs if name not in obstacles]
    notes = [f"found {', '.join(found)}"] if found else []
    if awaited:
        notes.append(f"{', '.join(awaited)} must come from a toolchain or an install; `touchstone validate` tries it")
    yield from failures or [passed(id, "; ".join(notes))]


def _obstacles(subject: Subject, names: list[str], role: Role) -> dict[str, str]:
    # A command may always read the program that it names in full.
    named_in_full = [Path(name) for name in names if name.startswith("/")]
    command = Command([sys.executable, "-I", "-S", "-c", _LOOK, *names], _SECONDS, readable=named_in_full)
    done = subject.run_confined(command, role)
    if done is None:
        return {name: name for name in names if not shutil.which(name)}
    if not done.ok:
        message = f"programs cannot be looked for in the sandbox ({excerpt(done.output)}); see the isolation check"
        raise TouchstoneError("isolation-unavailable", message)
    return {name: obstacle for name, obstacle in json.loads(done.stdout).items() if obstacle}


def _is_uncommitted(subject: Subject, path: str) -> bool:
    base = subject.base
    return base is not None and base.mirror.read_file(base.commit, posixpath.normpath(path)) is None


def _failure(id: str, name: str, obstacle: str, in_repository: bool) -> Result:
    if in_repository:
        return failed(id, f"{name} is not on the default branch", "commit and push it, or correct the command")
    what = name if obstacle == name else f"{obstacle}, which {name} needs,"
    if path := shutil.which(obstacle):
        folder = json.dumps(str(Path(path).resolve().parent), ensure_ascii=False)
        repair = "let every user read it" if in_container() else f"add {folder} to sandbox.readable_paths"
        return failed(id, f"{what} is hidden from the sandbox", repair)
    repair = debian.how_to_add(obstacle) if in_container() else "install it, and put it on PATH"
    return failed(id, f"{what} was not found", repair)
