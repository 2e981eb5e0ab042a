"""A member container's main process: runs `touchstone run-due` at a fixed interval, and ends it if it hangs.

One copy stays in memory for every member, so it avoids importing argparse, dataclasses, logging and subprocess.
"""

import contextlib
import fcntl
import os
import signal
import sys
import time
import zlib
from pathlib import Path

from touchstone.core import container
from touchstone.deploy.compose import wake_requests
from touchstone.system import container_health

STOP_SECONDS = 45
_INTERVALS = range(60, 31 * 24 * 3600 + 1)
_LOCK_POLL_SECONDS = 5
_REFUSED = 78
_NOT_FAILURES = {0: "done", 3: "blocked"}
_OUTCOMES = {**_NOT_FAILURES, _REFUSED: "refused"}
_STOP_SIGNALS = {signal.SIGTERM, signal.SIGINT}
_SIGNALS = {*_STOP_SIGNALS, signal.SIGCHLD}


def main(arguments: list[str]) -> int:
    state = state_folder()
    if arguments == ["health"]:
        complaints = container_health.complaints(state)
        print("; ".join(complaints) or "healthy")
        return 1 if complaints else 0
    if arguments:
        print("usage: python -m touchstone.container [health]", file=sys.stderr)
        return 2
    text = os.environ.get(container.INTERVAL_VARIABLE, "").strip() or str(container.DEFAULT_INTERVAL_SECONDS)
    if not text.isdecimal() or int(text) not in _INTERVALS:
        wanted = f"a whole number of seconds from {_INTERVALS[0]} to {_INTERVALS[-1]}"
        print(f"touchstone: {container.INTERVAL_VARIABLE} is {text!r}; set it to {wanted}", file=sys.stderr)
        return _REFUSED
    slug = os.environ.get(container.FORGE_VARIABLES["slug"], "")
    Supervisor(touchstone_command("run-due"), state, int(text), slug).serve()
    return 0


def state_folder() -> Path:
    return Path(os.environ.get("TOUCHSTONE_STATE") or container.STATE)


def touchstone_command(*arguments: str) -> list[str]:
    # -P keeps files in the working folder from being imported.
    return [sys.executable, "-P", "-m", "touchstone", *arguments]


def block_signals() -> None:
    """Blocks the signals that `sigtimedwait` collects later. That way none is lost, even in PID 1."""
    signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)


def first_wake_in(slug: str, interval: float) -> float:
    """Seconds to the first wake: short, so a new member reports soon, and different for each member."""
    return _offset(slug) * min(interval / 30, 60)


def next_wake_in(slug: str, interval: float, now: float) -> float:
    """Seconds to the next wake. Each member has a fixed offset in the interval, whatever its start time."""
    return interval - (now - _offset(slug) * interval) % interval


def _offset(slug: str) -> float:
    # Similar slugs have related checksums; the multiplication scatters them.
    return zlib.crc32(slug.encode(errors="replace")) * 2654435761 % 2**32 / 2**32


class Supervisor:
    stop_seconds: float = STOP_SECONDS
    poll_seconds: float = 30
    asking_seconds: float = 10
    overdue_seconds: float = 600
    unannounced_seconds: float = 2 * 3600

    def __init__(self, command: list[str], state: Path, interval: float, slug: str) -> None:
        self.command, self.state, self.interval, self.slug = command, state, interval, slug
        self._stopping = False
        self._failed_wakes = 0
        self._last_wake: str | None = None

    def serve(self) -> None:
        block_signals()
        pause = first_wake_in(self.slug, self.interval)
        _log(f"waking every {self.interval} s; first in {pause:.0f} s")
        self._sleep(pause)
        while self._await_turn():
            outcome = self._wake()
            _return_to_owner(Path(container.LOCAL_ORIGIN))
            pause = next_wake_in(self.slug, self.interval, time.time())
            _log(outcome if self._stopping else f"{outcome}; next in {pause:.0f} s")
            self._sleep(pause)
        _log("stopped")

    def _sleep(self, seconds: float) -> None:
        """Sleeps until the next wake is due, or the hub asks for one."""
        self._report(seconds)
        end = time.monotonic() + seconds
        while not self._stopping and (left := end - time.monotonic()) > 0:
            self._collect(min(left, self.asking_seconds) if container.hub_url() else left)
            if not self._stopping and wake_requests.is_wanted():
                _log("the hub asks for a wake")
                # A webhook may report a change that the idle cache cannot see, such as an edited comment.
                with contextlib.suppress(OSError):
                    (self.state / container.IDLE_FILE).unlink()
                return

    def _await_turn(self) -> bool:
        """Waits, for up to one interval, for a command such as `validate` that would make the wake skip its work."""
        end = time.monotonic() + self.interval
        while not self._stopping and time.monotonic() < end and _is_locked(self.state / container.LOCK_FILE):
            self._wait(min(_LOCK_POLL_SECONDS, self.poll_seconds))
        return not self._stopping

    def _wake(self) -> str:
        try:
            code, stuck = self._run()
        except OSError as error:
            self._failed_wakes += 1
            return f"wake could not start: {error}"
        self._failed_wakes = 0 if code in _NOT_FAILURES and not stuck else self._failed_wakes + 1
        self._last_wake = "stuck" if stuck else _OUTCOMES.get(code, "failed")
        word = "interrupted" if self._stopping else self._last_wake
        return f"wake {word} ({f'exit {code}' if code >= 0 else f'signal {-code}'})"

    def _run(self) -> tuple[int, bool]:
        """The wake's exit code, and whether it had to be ended for being stuck."""
        started = time.time()
        child = os.posix_spawn(self.command[0], self.command, os.environ, setsid=True, setsigmask=())
        while (code := self._wait(self.poll_seconds, child)) is None:
            if self._stopping:
                return self._end(child), False
            deadline = container_health.wake_deadline(self.state, started, self.unannounced_seconds)
            if time.time() > deadline + self.overdue_seconds:
                self._last_wake = "stuck"
                return self._end(child), True
        return code, False

    def _end(self, child: int) -> int:
        os.kill(child, signal.SIGTERM)
        code = self._wait(self.stop_seconds, child, until_stopped=False)
        while code is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child, signal.SIGKILL)
            code = self._wait(self.poll_seconds, child, until_stopped=False)
        return code

    def _wait(self, seconds: float, child: int | None = None, *, until_stopped: bool = True) -> int | None:
        """Waits up to `seconds`. Returns the child's exit code if it ends in that time."""
        self._report(seconds)
        return self._collect(seconds, child, until_stopped=until_stopped)

    def _collect(self, seconds: float, child: int | None = None, *, until_stopped: bool = True) -> int | None:
        end = time.monotonic() + seconds
        while (code := _reap().get(child)) is None and (left := end - time.monotonic()) > 0:
            arrived = signal.sigtimedwait(_SIGNALS, left)
            self._stopping |= arrived is not None and arrived.si_signo in _STOP_SIGNALS
            if self._stopping and until_stopped:
                break
        return code

    def _report(self, busy_seconds: float) -> None:
        try:
            container_health.record_supervisor(
                self.state,
                next_within=busy_seconds + 2 * self.poll_seconds,
                failed_wakes=self._failed_wakes,
                last_wake=self._last_wake,
            )
        except OSError as error:
            _log(f"cannot record health: {error}")


def _is_locked(file: Path) -> bool:
    try:
        with file.open("rb") as stream:
            fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def _return_to_owner(origin: Path) -> None:
    """Gives the files that root pushed to a mounted origin to its owner, whose next push would otherwise fail."""
    if not os.path.ismount(origin) or (owner := origin.stat()).st_uid == 0:
        return
    for _, folders, files, parent in os.fwalk(origin):
        for name in (*folders, *files):
            with contextlib.suppress(OSError):
                if os.lstat(name, dir_fd=parent).st_uid == 0:
                    os.chown(name, owner.st_uid, owner.st_gid, dir_fd=parent, follow_symlinks=False)


def _reap() -> dict[int | None, int]:
    """The exit codes of the children that have ended. In PID 1, this also collects orphaned processes."""
    codes: dict[int | None, int] = {}
    with contextlib.suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            codes[ended[0]] = os.waitstatus_to_exitcode(ended[1])
    return codes


def _log(message: str) -> None:
    print(time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()), message, file=sys.stderr, flush=True)
