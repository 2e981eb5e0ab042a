"""Runs enabled gates in a working copy."""

import logging
import shlex
from collections.abc import Generator, Sequence
from contextlib import ExitStack
from functools import cache

from touchstone.config.gates import WHITESPACE_GATE, PlacedGate, is_detected, runs_tests
from touchstone.config.schema import Gate
from touchstone.core import sanitize
from touchstone.core.candidate import GateOutcome, GateResult
from touchstone.core.errors import Blocked
from touchstone.pipeline.workspace import Workspace
from touchstone.ports.sandbox import NOT_STARTED, Command, Role
from touchstone.system.copies.working_copy import WorkingCopy
from touchstone.system.mirror import Mirror
from touchstone.system.process import Completed

log = logging.getLogger(__name__)
_KEPT_CHARACTERS = 20_000


def run_gates(
    gates: Sequence[PlacedGate], workspace: Workspace, base: str, tree: str
) -> Generator[GateResult, None, None]:
    """Run the gates in turn on one copy of `tree`. Close the generator if it is not read to its end."""
    unpatched = workspace.is_unpatched(base, tree)
    with ExitStack() as stack:
        copy = cache(lambda: stack.enter_context(workspace.copy(base, tree, keep_cache=unpatched)))
        failed_build = cache(lambda: workspace.rebuild(copy(), tree))
        for placed in gates:
            log.info("gate of %s: %s", placed.target, shlex.join(placed.gate.argv))
            if placed.gate.argv == WHITESPACE_GATE.argv:
                outcome, output = _check_whitespace(placed, workspace.mirror, base, tree)
            elif build := failed_build():
                outcome, output = _outcome(build[1]), f"`{shlex.join(build[0].argv)}` failed:\n{build[1].output}"
            else:
                outcome, output = _run(placed.gate, placed.folder, copy(), workspace)
            argv, tests = tuple(placed.gate.argv), runs_tests(placed.gate)
            missing = workspace.prepared.missing_content
            if missing and unpatched and outcome == "command-failed" and (tests or not is_detected(placed.gate)):
                raise Blocked("lfs-unavailable", f"`{shlex.join(argv)}` fails with no change, and {missing}")
            yield GateResult(
                target=placed.target, argv=argv, outcome=outcome, output=sanitize.printable(output), tests=tests
            )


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


def _run(gate: Gate, folder: str, copy: WorkingCopy, workspace: Workspace) -> tuple[GateOutcome, str]:
    if not (copy.path / folder).is_dir():
        return "target-missing", f"there is no folder {folder}"
    already = copy.changed_tracked_files()
    with workspace.session(copy, Role.ONLINE_GATE if gate.network else Role.GATE, folder=folder) as session:
        command = Command(gate.argv, gate.timeout_seconds, folder, gate.env, setup=gate.setup, services=gate.services)
        done = session.run(command)
    if done.ok and (changed := [path for path in copy.changed_tracked_files() if path not in already]):
        return "tracked-files-changed", "\n".join(f"it changed {path}" for path in changed)
    return _outcome(done), done.output


def _outcome(done: Completed) -> GateOutcome:
    if done.timed_out:
        return "timeout"
    return "passed" if done.ok else "command-unavailable" if done.code == NOT_STARTED else "command-failed"
