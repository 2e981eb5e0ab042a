"""Runs enabled gates in a working copy."""

import logging
import posixpath
import shlex
from collections.abc import Iterator, Mapping

from touchstone.config.schema import Gate, Target
from touchstone.core.candidate import GateOutcome, GateResult
from touchstone.sandbox.cell import Command, Role
from touchstone.sandbox.sandbox import Sandbox
from touchstone.sandbox.warden.order import NOT_STARTED
from touchstone.system.process import Completed
from touchstone.system.working_copy import WorkingCopy

log = logging.getLogger(__name__)
_KEPT_CHARACTERS = 20_000


def run_gates(targets: Mapping[str, Target], copy: WorkingCopy, sandbox: Sandbox) -> Iterator[GateResult]:
    """Stops after the first that does not pass, which may have left the copy in any state."""
    for name, target in targets.items():
        for gate in (gate for gate in target.validation if gate.enabled):
            log.info("gate of %s: %s", name, shlex.join(gate.argv))
            outcome, output = _run(gate, posixpath.join(target.path, gate.cwd), copy, sandbox)
            yield GateResult(target=name, argv=tuple(gate.argv), outcome=outcome, output=output[-_KEPT_CHARACTERS:])
            if outcome != "passed":
                return


def _run(gate: Gate, folder: str, copy: WorkingCopy, sandbox: Sandbox) -> tuple[GateOutcome, str]:
    if not (copy.path / folder).is_dir():
        return "target-missing", f"there is no folder {folder}"
    with sandbox.cell(copy.path, Role.ONLINE_GATE if gate.network else Role.GATE) as cell:
        done = cell.run(Command(gate.argv, gate.timeout_seconds, cwd=folder))
    if done.ok and (changed := copy.changed_tracked_files()):
        return "tracked-files-changed", "it changed " + ", ".join(changed)
    return _outcome(done), done.output


def _outcome(done: Completed) -> GateOutcome:
    if done.timed_out:
        return "timeout"
    return "passed" if done.ok else "command-unavailable" if done.code == NOT_STARTED else "command-failed"
