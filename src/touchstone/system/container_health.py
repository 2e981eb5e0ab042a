"""What the supervisor and `run-due` record about themselves, and the health check that reads it.

The supervisor keeps this module in memory, so it imports very little.
"""

import json
import time
from pathlib import Path

from touchstone.core.container import SETBACKS_FILE

NOT_REPORTING = "the supervisor is not reporting"
_RUNNER_FILE = "health.json"
SUPERVISOR_FILE = "supervisor.json"
# A copy that exists only while wakes fail: Docker reports an absent file far faster than it reads one.
TROUBLE_FILE = "supervisor-trouble.json"
_FAILED_WAKES_ALLOWED = 2
_REFUSED = (
    "the last wake refused the configuration, or its proposal was not merged; `touchstone fleet logs` says which. "
    "Once that is put right, wait for the next wake or restart the container"
)


def record_supervisor(state: Path, *, next_within: float, failed_wakes: int, last_wake: str | None) -> None:
    """Writes the supervisor's status. `last_wake` is how that wake ended, or None before the first.

    The monotonic clock is used, so that time in which the host sleeps does not count.
    """
    record = {"next_by": time.monotonic() + next_within, "failed_wakes": failed_wakes, "last_wake": last_wake}
    _write(state / SUPERVISOR_FILE, json.dumps(record))
    if failed_wakes or last_wake == "stuck":
        _write(state / TROUBLE_FILE, json.dumps(record))
    else:
        (state / TROUBLE_FILE).unlink(missing_ok=True)


def wake_deadline(state: Path, started: float, unannounced_seconds: float) -> float:
    """When the wake that began at `started` counts as stuck. An earlier wake's record is ignored."""
    try:
        written = (state / _RUNNER_FILE).stat().st_mtime
    except OSError:
        written = 0
    # A record from the future was made by a wrong clock, and would keep a stuck wake from being ended.
    written = written if written <= time.time() + 60 else 0
    busy_until = _read(state / _RUNNER_FILE).get("busy_until")
    if written >= started and isinstance(busy_until, int | float):
        return busy_until
    return max(started, written) + unannounced_seconds


def complaints(state: Path) -> list[str]:
    """Every reason that the member is unhealthy."""
    supervisor = _read(state / SUPERVISOR_FILE)
    next_by = supervisor.get("next_by")
    found = []
    if not isinstance(next_by, float) or time.monotonic() > next_by:
        found.append(f"{NOT_REPORTING}; is {state} writable, and the disk not full?")
    found += supervisor_complaints(supervisor)
    failing_loops = _read(state / _RUNNER_FILE).get("failing_loops")
    if isinstance(failing_loops, list):
        found += [f"the loop {json.dumps(loop)} keeps failing" for loop in failing_loops]
    for setback in _read(state / SETBACKS_FILE).values():
        if isinstance(setback, dict) and setback.get("needs_person"):
            found.append(f"the last wake failed: {setback.get('cause')}")
    return found


def supervisor_complaints(supervisor: dict[str, object]) -> list[str]:
    """The reasons for being unhealthy that need no clock, and so can be worked out on another machine."""
    found, failed_wakes = [], supervisor.get("failed_wakes")
    if supervisor.get("last_wake") == "stuck":
        found.append("the last wake was stuck, and was ended")
    if supervisor.get("last_wake") == "refused":
        found.append(_REFUSED)
    if isinstance(failed_wakes, int) and failed_wakes > _FAILED_WAKES_ALLOWED:
        found.append(f"the last {failed_wakes} wakes failed")
    return found


def _write(file: Path, text: str) -> None:
    unfinished = file.with_suffix(".json.new")
    unfinished.write_text(text)
    unfinished.replace(file)


def _read(file: Path) -> dict[str, object]:
    try:
        record = json.loads(file.read_bytes())
    except (OSError, ValueError):
        return {}
    return record if isinstance(record, dict) else {}
