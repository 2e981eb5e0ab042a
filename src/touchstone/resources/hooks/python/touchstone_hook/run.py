"""The one run of tests that a process reports at a time. A runner that a test starts is left alone."""

from __future__ import annotations

import atexit
import gc
import os
import sys
import threading
import time
from contextlib import suppress
from json import dumps, load
from typing import Any, BinaryIO

from . import FOLDER, REPORTS, SELECTION

NO_TESTS = 5
"""The exit code of both runners when they ran nothing."""
_IS_REPEAT = "TOUCHSTONE_IS_REPEAT"
_NEW_INTERPRETER_SECONDS = 0.6


class Selection:
    def __init__(self, path: str) -> None:
        with open(path, encoding="utf-8") as file:
            content = load(file)
        self.times: int = content["times"]
        self.may_vary_seed = os.environ.get("PYTHONHASHSEED") in (None, content.get("vary_seed"))
        self.files = {file: None if names is None else set(names) for file, names in content["files"].items()}

    def has(self, file: str, name: str) -> bool:
        names = self.files.get(file, ())
        return names is None or name in names


selection = Selection(SELECTION) if SELECTION else None


class Run:
    current: Run | None = None
    has_begun = False

    def __init__(self, runner: str) -> None:
        Run.current, Run.has_begun = self, True
        self.runner = runner
        self.repeat_failed = False
        self._is_repeat = False
        self._report: BinaryIO | None = None
        self._pid = os.getpid()
        self._hidden = _hide_from_tests()

    def begin_report(self) -> None:
        if not self._report:
            path = os.path.join(REPORTS, f"report-{self.runner}-{os.urandom(8).hex()}.jsonl")
            self._report, self._pid = open(path, "ab", buffering=0), os.getpid()  # noqa: SIM115
            self.write({"runner": self.runner})

    def write(self, line: dict[str, Any]) -> None:
        # A process that a test forked may come back here.
        if self._report and self._pid == os.getpid():
            text = dumps(line, ensure_ascii=False) + "\n"
            self._report.write(text.encode("utf-8", "replace"))

    def repeat(self) -> None:
        """Returns once for each of the selection's times, in one process after another, and last in this one.

        Call it before the tests are imported, so that each time has modules of its own. A fork keeps the order of
        sets, so the first few times start a new interpreter instead.
        """
        if _IS_REPEAT in self._hidden:
            with open(int(self._hidden[_IS_REPEAT]), "rb") as turn:
                turn.read(1)
            return
        if not selection or threading.active_count() > 1:
            return
        argv = _argv_of(self.runner) if selection.may_vary_seed else []
        affordable = int(_NEW_INTERPRETER_SECONDS / time.process_time()) if argv else 0
        # Each fork would otherwise copy, and search for garbage, all that has been imported.
        gc.freeze()
        _flush()
        waiting = [self._start_interpreter(argv) for _ in range(min(affordable, selection.times - 1))]
        for child, pipe in waiting:
            with suppress(BrokenPipeError), open(pipe, "wb", buffering=0) as turn:
                turn.write(b"!")
            self.repeat_failed |= os.waitpid(child, 0)[1] != 0
        for _ in range(selection.times - 1 - len(waiting)):
            child = os.fork()
            if not child:
                self._is_repeat = True
                atexit._clear()
                return
            self.repeat_failed |= os.waitpid(child, 0)[1] != 0

    def _start_interpreter(self, argv: list[str]) -> tuple[int, int]:
        """Gives its process and a pipe. It loads the runner at once, and the tests only after a byte comes there."""
        reading, writing = os.pipe()
        child = os.fork()
        if not child:
            os.set_inheritable(reading, True)
            env = {**os.environ, **self._hidden, _IS_REPEAT: str(reading), "PYTHONHASHSEED": "random"}
            os.execve(sys.executable, argv, env)
        os.close(reading)
        return child, writing

    def end_report(self, *, is_complete: bool) -> None:
        if is_complete:
            self.write({"complete": True})
        if self._report:
            self._report.close()
            self._report = None

    def end(self, *, failed: bool) -> None:
        self.end_report(is_complete=False)
        if self._is_repeat:
            atexit._run_exitfuncs()
            _flush()
            os._exit(failed)
        os.environ.update(self._hidden)
        Run.current = None


def _argv_of(runner: str) -> list[str]:
    """What starts this process again. Empty if it is a script, which may do more than run tests."""
    spec = getattr(sys.modules["__main__"], "__spec__", None)
    is_runner = spec.name == f"{runner}.__main__" if spec else os.path.basename(sys.argv[0]) == runner
    # Python has orig_argv from 3.10.
    argv = getattr(sys, "orig_argv", [])
    return [sys.executable, *argv[1:]] if argv and is_runner else []


def _flush() -> None:
    sys.stdout.flush()
    sys.stderr.flush()


def _hide_from_tests() -> dict[str, str]:
    """Takes the hooks out of the environment, and returns what it changed."""
    names = ("TOUCHSTONE_REPORTS", "TOUCHSTONE_SELECTION", "PYTHONPATH", "NODE_OPTIONS", "PATH", _IS_REPEAT)
    before = {name: os.environ.pop(name) for name in names if name in os.environ}
    node = " --require " + dumps(os.path.join(os.path.dirname(FOLDER), "node", "start.cjs"))
    paths = [each for each in before.get("PYTHONPATH", "").split(os.pathsep) if each != FOLDER]
    own = {"PYTHONPATH": os.pathsep.join(paths), "NODE_OPTIONS": before.get("NODE_OPTIONS", "").replace(node, "")}
    shims = os.path.join(os.path.dirname(FOLDER), "bin")
    own["PATH"] = os.pathsep.join(each for each in before.get("PATH", "").split(os.pathsep) if each != shims)
    os.environ.update({name: value for name, value in own.items() if value})
    return before
