"""Starts a command under a warden."""

import marshal
import os
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from touchstone.sandbox import toolchains
from touchstone.sandbox.cell import Cell, Command
from touchstone.sandbox.warden.order import LandlockRules, Order
from touchstone.system import process
from touchstone.system.resources import PACKAGE

_START = (
    f"import sys; sys.path.append({str(PACKAGE.parent)!r}); from touchstone.sandbox.warden.main import main; main()"
)


def launch(
    cell: Cell,
    command: Command,
    *,
    user: int | None = None,
    landlock: LandlockRules | None = None,
    wrapper: Sequence[str] = (),
) -> process.Completed:
    order = Order(
        argv=[*wrapper, *command.argv],
        cwd=str(cell.repo / command.cwd),
        env={**toolchains.variables(), **cell.environment(command)},
        user=user,
        landlock=landlock,
    )
    lifeline, held_by_runner = os.pipe()
    try:
        with tempfile.TemporaryFile() as file:
            marshal.dump({**order}, file)
            file.seek(0)
            handles = (file.fileno(), lifeline)
            return process.run(
                [sys.executable, "-I", "-S", "-X", "utf8", "-c", _START, *map(str, handles)],
                env={},
                cwd=Path("/"),
                stdin=command.stdin,
                timeout=command.timeout,
                pass_fds=handles,
            )
    finally:
        os.close(lifeline)
        os.close(held_by_runner)


class Unconfined:
    """Only a scrubbed environment, a throwaway home, and no process left behind."""

    name = "none"
    ends_everything = False

    def run(self, cell: Cell, command: Command) -> process.Completed:
        return launch(cell, command)
