"""Puts a script from `resources/hooks/shims` ahead of a program on PATH, and reads the logs that it leaves.

So a gate reports whether it starts the program itself, or through `make` or a script.
"""

import os
import posixpath
import re
import shutil
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

from touchstone.core import limits
from touchstone.core.errors import TouchstoneError
from touchstone.ports.sandbox import Command, SandboxSession

_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_EXIT = re.compile(r"exit (\d+)")


class Log(NamedTuple):
    """The output of one run of a program. `folder` is from the root, and `code` is None if it was killed."""

    folder: str
    lines: list[str]
    code: int | None


@dataclass(frozen=True)
class Files:
    """The repository's own files, in a session's copy."""

    session: SandboxSession
    paths: Collection[str]

    def text(self, path: str) -> str:
        """Empty for a file that is missing, huge or no regular file."""
        with suppress(TouchstoneError, OSError):
            if path in self.paths:
                content = self.session.read(self.session.repo / path, limits.OUTPUT_BYTES) or b""
                return content.decode(errors="replace")
        return ""

    def path(self, folder: str, name: str) -> str:
        """The path from the repository's root, for a name that is absolute or relative to `folder`."""
        root = self.session.repo.resolve()
        return posixpath.relpath(posixpath.join(root, folder, name), root)

    def nearest(self, name: str, folder: str) -> Iterator[str]:
        """The folders at or above `folder` that hold a file of this name."""
        parts = [part for part in folder.split("/") if part not in ("", ".")]
        for length in range(len(parts), -1, -1):
            if "/".join([*parts[:length], name]) in self.paths:
                yield "/".join(parts[:length]) or "."


def attach(command: Command, session: SandboxSession, shims: Mapping[str, str], files: Mapping[str, str]) -> Command:
    """`shims` has the script for each program, and `files` what those scripts read. Call it after `hooks.attach`."""
    hooks, path = session.out / "hooks", session.environment(command).get("PATH", os.defpath)
    # A script may ask whether a program is installed.
    installed = {program: script for program, script in shims.items() if shutil.which(program, path=path)}
    if not installed:
        return command
    (hooks / "bin").mkdir()
    for program, script in installed.items():
        shutil.copyfile(hooks / "shims" / script, hooks / "bin" / program).chmod(0o755)
    for name, text in files.items():
        (hooks / name).write_text(text)
    return replace(command, env={**command.env, "PATH": f"{hooks / 'bin'}{os.pathsep}{path}"})


def logs(files: Files, program: str) -> Iterator[Log]:
    room = limits.REPORT_BYTES
    for file in sorted(files.session.out.glob(f"{program}-*.log")):
        content = files.session.read(file, room) or b""
        room -= len(content)
        folder, *lines = _COLOUR.sub("", content.decode(errors="replace")).rstrip("\n").split("\n")
        ending = _EXIT.fullmatch(lines[-1]) if lines else None
        yield Log(files.path(".", folder), lines[:-1] if ending else lines, int(ending[1]) if ending else None)
