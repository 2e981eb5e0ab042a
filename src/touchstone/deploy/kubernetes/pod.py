"""A pod's main process: runs one `touchstone` command, reaps orphans, and ends a wake that is stuck."""

import sys

from pydantic import ValidationError

from touchstone.core.container import DEFAULT_INTERVAL_SECONDS, SETBACKS_FILE
from touchstone.core.reporting.report import REPORT_FILE, Report
from touchstone.deploy.compose.supervisor import (
    Supervisor,
    block_signals,
    state_folder,
    touchstone_command,
)
from touchstone.state import setbacks

WAKE = "run-due"
_FAILED, _BLOCKED = 1, 3


class _Once(Supervisor):
    def run(self) -> int:
        block_signals()
        code, stuck = self._run()
        if stuck:
            print("touchstone: the wake was stuck, and was ended", file=sys.stderr)
            return _FAILED
        return code if code >= 0 else 128 - code

    def _report(self, busy_seconds: float) -> None:
        """Writes no heartbeat: it would go stale between pods, and the Job's status already shows how a wake ended."""


def main(arguments: list[str]) -> int:
    code = _Once(touchstone_command(*arguments), state_folder(), DEFAULT_INTERVAL_SECONDS, "").run()
    if arguments[:1] != [WAKE] or code not in (0, _BLOCKED):
        return code
    # Operators alert on failed Jobs, so a wake fails while any loop needs a person, but not for reaching a limit.
    faults = _faults()
    for fault in faults:
        print(f"touchstone: {fault}", file=sys.stderr)
    return _FAILED if faults else 0


def _faults() -> list[str]:
    try:
        report = Report.model_validate_json((state_folder() / REPORT_FILE).read_bytes())
    except (OSError, ValidationError):
        return []
    hub = setbacks.of_wakes(state_folder() / SETBACKS_FILE).get("hub")
    of_hub = [f"the hub needs a person ({hub.cause}): {hub.detail}"] if hub and hub.needs_person else []
    return of_hub + [
        f"loop {loop.name} needs a person ({loop.setback.cause}): {loop.setback.detail}"
        for loop in report.loops
        if loop.setback and loop.setback.needs_person and not loop.paused
    ]
