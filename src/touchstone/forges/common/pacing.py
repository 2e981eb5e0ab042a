"""Keeps a command that writes to many repositories within each server's rate limits."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from touchstone.core.errors import Transient

_HOUR = 3600
_WORTH_SAYING_SECONDS = 5
_WIDEST_GAP_SECONDS = 10
_RECOVERY = 0.98
# After a burst, writes are a second apart, so no minute holds more than the 80 writes that GitHub allows.
_BURST, _GITHUB_GAP_SECONDS, _GITHUB_HOURLY_WRITES = 10, 1.0, 500


@dataclass
class Pace:
    """Spaces writes to one host: by GitHub's published limits there, and elsewhere only after a rate limit."""

    host: str
    announce: Callable[[str], None]
    gave_up: Transient | None = None
    """A rate limit that lasted too long to wait for. Later requests to this host fail with it at once."""
    _sent: deque[float] = field(default_factory=lambda: deque(maxlen=_GITHUB_HOURLY_WRITES))
    _gap: float = 0
    _since_limit: int = 0

    def before_write(self) -> None:
        self._wait(self._next_write() - time.monotonic(), "to stay within its limit on writes")
        self._sent.append(time.monotonic())
        self._since_limit += 1
        self._gap *= _RECOVERY

    def wait_out(self, seconds: float) -> None:
        """Waits for a rate limit to end, and spaces later writes further apart to avoid another."""
        if self._since_limit:
            self._gap = min(max(2 * self._gap, seconds / self._since_limit), _WIDEST_GAP_SECONDS)
        self._since_limit = 0
        self._wait(seconds, "as it is limiting our requests")

    def _next_write(self) -> float:
        if not self._sent:
            return 0
        earliest = [self._sent[-1] + self._gap]
        if self.host == "api.github.com" or self.host.endswith(".ghe.com"):
            if len(self._sent) >= _BURST:
                earliest.append(self._sent[-1] + _GITHUB_GAP_SECONDS)
            if len(self._sent) == _GITHUB_HOURLY_WRITES:
                earliest.append(self._sent[0] + _HOUR)
        return max(earliest)

    def _wait(self, seconds: float, why: str) -> None:
        if seconds >= _WORTH_SAYING_SECONDS:
            self.announce(f"waiting {seconds:.0f} seconds for {self.host}, {why}")
        if seconds > 0:
            time.sleep(seconds)


_current: ContextVar[Callable[[str], Pace] | None] = ContextVar("pacing", default=None)


@contextmanager
def paced(announce: Callable[[str], None]) -> Iterator[None]:
    """Within this, writes are spaced and long rate limits are waited out. Long waits go to `announce`."""
    paces: dict[str, Pace] = {}
    token = _current.set(lambda host: paces.setdefault(host, Pace(host, announce)))
    try:
        yield
    finally:
        _current.reset(token)


def pace_for(host: str) -> Pace | None:
    """A process has one account on each server, so this is the account's pace too."""
    find = _current.get()
    return find(host) if find else None
