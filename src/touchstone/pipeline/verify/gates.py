"""Runs enabled gates in a working copy."""

import logging
import shlex
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from touchstone.config.gates import WHITESPACE_GATE, PlacedGate, is_detected, runs_tests
from touchstone.core import sanitize
from touchstone.core.candidate import GateOutcome, GateResult
from touchstone.core.errors import Blocked
from touchstone.core.prepared import Step
from touchstone.core.targets import BUILD
from touchstone.pipeline.runners.hooks import with_type_records
from touchstone.pipeline.runners.launch import run_tests
from touchstone.pipeline.runners.report import Report, Selection
from touchstone.pipeline.workspace import Workspace
from touchstone.ports.sandbox import NOT_STARTED, Command, Role
from touchstone.system.copies.working_copy import WorkingCopy
from touchstone.system.mirror import Mirror
from touchstone.system.process import Completed

log = logging.getLogger(__name__)
_KEPT_CHARACTERS = 20_000


class GateRun(NamedTuple):
    """Only a test runner that we know gives a report."""

    result: GateResult
    report: Report | None


@dataclass
class GateRunner:
    """Runs gates on one copy of `tree`, which is made when the first needs it."""

    workspace: Workspace
    base: str
    tree: str
    _stack: ExitStack

    def run(self, placed: PlacedGate, selection: Selection | None = None) -> GateRun:
        gate, report = placed.gate, None
        what = "chosen tests" if selection else "gate"
        where = " (on the base)" if self.tree == self.base else ""
        log.info("%s of %s: %s%s", what, placed.target, shlex.join(gate.argv), where)
        if gate.argv == WHITESPACE_GATE.argv:
            outcome, output = _check_whitespace(placed, self.workspace.mirror, self.base, self.tree)
        elif build := self._failed_build:
            outcome, output = _outcome(build[1]), f"`{shlex.join(build[0].argv)}` failed:\n{build[1].output}"
        else:
            outcome, output, report = self._in_sandbox(placed, selection)
        missing, tests = self.workspace.prepared.missing_content, runs_tests(gate)
        if missing and self._is_unpatched and outcome == "command-failed" and (tests or not is_detected(gate)):
            raise Blocked("lfs-unavailable", f"`{shlex.join(gate.argv)}` fails with no change, and {missing}")
        result = GateResult(
            target=placed.target,
            argv=tuple(gate.argv),
            outcome=outcome,
            output=sanitize.printable(output),
            tests=tests,
            runners=report.runners if report else (),
        )
        return GateRun(result, report)

    def _in_sandbox(self, placed: PlacedGate, selection: Selection | None) -> tuple[GateOutcome, str, Report | None]:
        gate, folder, copy = placed.gate, placed.folder, self._copy
        if not (copy.path / folder).is_dir():
            return "target-missing", f"there is no folder {folder}", None
        already = None if selection else copy.changed_tracked_files()
        command = Command(gate.argv, gate.timeout_seconds, folder, gate.env, setup=gate.setup, services=gate.services)
        with self.workspace.session(copy, Role.ONLINE_GATE if gate.network else Role.GATE, folder=folder) as session:
            if self._has_typescript and gate.capability != BUILD:
                command = with_type_records(command, session, copy.cache, is_test=runs_tests(gate))
            if runs_tests(gate):
                done, report = run_tests(session, command, self.workspace.mirror.files(self.tree), selection)
            else:
                done, report = session.run(command), None
        if (
            done.ok
            and already is not None
            and (changed := [p for p in copy.changed_tracked_files() if p not in already])
        ):
            return "tracked-files-changed", "\n".join(f"it changed {path}" for path in changed), report
        return _outcome(done), done.output, report

    @property
    def _is_unpatched(self) -> bool:
        return self.workspace.is_unpatched(self.base, self.tree)

    @cached_property
    def _has_typescript(self) -> bool:
        return any(path.endswith("tsconfig.json") for path in self.workspace.mirror.files(self.tree))

    @cached_property
    def _copy(self) -> WorkingCopy:
        return self._stack.enter_context(self.workspace.copy(self.base, self.tree, keep_cache=self._is_unpatched))

    @cached_property
    def _failed_build(self) -> tuple[Step, Completed] | None:
        return self.workspace.rebuild(self._copy, self.tree)


@contextmanager
def gate_runner(workspace: Workspace, base: str, tree: str) -> Iterator[GateRunner]:
    with ExitStack() as stack:
        yield GateRunner(workspace, base, tree, stack)


def run_gates(
    gates: Sequence[PlacedGate], workspace: Workspace, base: str, tree: str
) -> Generator[GateRun, None, None]:
    """Run the gates in turn on one copy of `tree`. Close the generator if it is not read to its end."""
    with gate_runner(workspace, base, tree) as runner:
        for placed in gates:
            yield runner.run(placed)


def shortened(result: GateResult) -> GateResult:
    return result.model_copy(update={"output": result.output[-_KEPT_CHARACTERS:]})


def _check_whitespace(placed: PlacedGate, mirror: Mirror, base: str, tree: str) -> tuple[GateOutcome, str]:
    """Run `git diff --check` on the mirror: it runs none of the repository's code, so it needs no copy."""
    if placed.folder != "." and placed.folder not in mirror.folders(tree):
        return "target-missing", f"there is no folder {placed.folder}"
    if tree == base:
        return "passed", ""
    done = Mirror(mirror.folder, placed.gate.timeout_seconds).whitespace_check(base, tree)
    return _outcome(done), done.output


def _outcome(done: Completed) -> GateOutcome:
    if done.timed_out:
        return "timeout"
    return "passed" if done.ok else "command-unavailable" if done.code == NOT_STARTED else "command-failed"
