"""Runs a program with a deadline, an explicit environment and bounded output."""

import contextlib
import os
import selectors
import signal
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from touchstone.core import limits

_GRACE_SECONDS = 5
_FIRST_PAUSE_SECONDS, _POLL_SECONDS = 0.00005, 0.2
PROXY_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "http_proxy", "https_proxy", "all_proxy")
NETWORK_VARIABLES = (
    *PROXY_VARIABLES,
    *("NO_PROXY", "no_proxy"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE"),
)


class Completed(NamedTuple):
    """A finished program. When `truncated`, a stream passed the limit and only its end was kept."""

    code: int
    stdout: bytes
    stderr: bytes
    timed_out: bool = False
    truncated: bool = False

    @property
    def ok(self) -> bool:
        return self.code == 0 and not self.timed_out

    @property
    def output(self) -> str:
        streams = (stream.decode(errors="replace").strip("\n") for stream in (self.stdout, self.stderr))
        return "\n".join(filter(None, streams))


def inherited(*names: str) -> dict[str, str]:
    return {name: os.environ[name] for name in names if name in os.environ}


def run(
    argv: Sequence[str],
    *,
    env: Mapping[str, str],
    timeout: float,
    cwd: Path | None = None,
    stdin: bytes = b"",
    max_output: int = limits.OUTPUT_BYTES,
    pass_fds: Sequence[int] = (),
) -> Completed:
    """Run to the end or the deadline. The program's process group ends with the call, however it ends."""
    # A file, unlike a pipe, cannot deadlock against a program that never reads it.
    with tempfile.TemporaryFile() if stdin else Path(os.devnull).open("r+b") as feed:
        feed.write(stdin)
        feed.seek(0)
        pipe = subprocess.PIPE
        with subprocess.Popen(
            argv,
            cwd=cwd,
            env=env,
            stdin=feed,
            stdout=pipe,
            stderr=pipe,
            pass_fds=pass_fds,
            start_new_session=True,
        ) as child:
            try:
                return _collect(child, time.monotonic() + timeout, max_output)
            finally:
                _end_group(child)


def _collect(child: subprocess.Popen[bytes], deadline: float, max_output: int) -> Completed:
    assert child.stdout and child.stderr
    stdout, stderr, truncated = bytearray(), bytearray(), False
    with selectors.DefaultSelector() as selector:
        selector.register(child.stdout, selectors.EVENT_READ, stdout)
        selector.register(child.stderr, selectors.EVENT_READ, stderr)
        while selector.get_map() and time.monotonic() < deadline:
            exited = child.poll() is not None
            ready = selector.select(0 if exited else _POLL_SECONDS)
            if exited and not ready:
                break  # Only a leftover child still holds the pipes.
            for key, _ in ready:
                chunk = os.read(key.fd, 1 << 16)
                if not chunk:
                    selector.unregister(key.fileobj)
                key.data.extend(chunk)
                truncated |= len(key.data) > max_output
                del key.data[:-max_output]
    # `Popen.wait` first sleeps for a millisecond, which is half of what most git commands take.
    pause = _FIRST_PAUSE_SECONDS
    while (code := child.poll()) is None and time.monotonic() < deadline:
        time.sleep(pause)
        pause = min(pause * 1.5, _POLL_SECONDS / 4)
    return Completed(-signal.SIGTERM if code is None else code, bytes(stdout), bytes(stderr), code is None, truncated)


def _end_group(child: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        if child.poll() is None:
            os.killpg(child.pid, signal.SIGTERM)
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(_GRACE_SECONDS)
        os.killpg(child.pid, signal.SIGKILL)
