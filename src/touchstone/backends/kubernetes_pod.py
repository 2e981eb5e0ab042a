"""A pod's main process: runs one `touchstone` command, reaps orphans, and ends a wake that is stuck."""

import sys

from touchstone.backends.supervisor import (
    DEFAULT_INTERVAL_SECONDS,
    Supervisor,
    hold_signals,
    state_folder,
    touchstone_command,
)

WAKE = "run-due"
_FAILED, _BLOCKED = 1, 3


class _Once(Supervisor):
    def run(self) -> int:
        hold_signals()
        code, stuck = self._run()
        if stuck:
            print("touchstone: the wake was stuck, and was ended", file=sys.stderr)
            return _FAILED
        return code if code >= 0 else 128 - code

    def _report(self, busy_seconds: float) -> None:
        """The Job's status is the record. A heartbeat would be stale between pods."""


def main(arguments: list[str]) -> int:
    code = _Once(touchstone_command(*arguments), state_folder(), DEFAULT_INTERVAL_SECONDS, "").run()
    # A blocked wake waits for a person or a limit, and a failed Job should mean a fault.
    return 0 if code == _BLOCKED and arguments[:1] == [WAKE] else code


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
