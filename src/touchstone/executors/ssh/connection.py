"""One `ssh HOST touchstone worker` process. Its standard input carries the request, and then heartbeats."""

import contextlib
import os
import re
import select
import signal
import subprocess
import time
from collections.abc import Iterator

from pydantic import ValidationError

from touchstone import __version__
from touchstone.core import limits
from touchstone.core.errors import TouchstoneError, Transient
from touchstone.executors.ssh.host import SSH_FAILED, Host
from touchstone.executors.ssh.messages import GREETING, GREETING_START, HEARTBEAT_SECONDS, Event, Request

_REPLY_BYTES = 64 * limits.MIB
_CHUNK = 1 << 16
_SHUTDOWN_SECONDS = 8
_GREETED = re.compile(re.escape(GREETING_START) + rb"(\S{1,40})\n")


def bad_reply(host: Host, fault: str) -> TouchstoneError:
    return TouchstoneError("ssh-bad-reply", f"{host.name} sent {fault}; check the Touchstone that is installed there")


class Connection:
    def __init__(self, host: Host, request: Request) -> None:
        self._host, self._seconds = host, request.seconds
        self._unsent = memoryview(request.model_dump_json().encode() + b"\n")
        self._stdout, self._stderr = bytearray(), bytearray()
        self._code: int | None = None
        self._timed_out = False

    def run(self) -> None:
        """Send the request and collect the output. However that ends, the worker gets a moment to report its cost."""
        with self._start() as child:
            assert child.stdin
            os.set_blocking(child.stdin.fileno(), False)
            try:
                self._timed_out = not self._exchange(child, self._seconds)
            finally:
                child.stdin.close()
                try:
                    if self._exchange(child, _SHUTDOWN_SECONDS):
                        with contextlib.suppress(subprocess.TimeoutExpired):
                            self._code = child.wait(_SHUTDOWN_SECONDS)
                finally:
                    with contextlib.suppress(ProcessLookupError, PermissionError):
                        os.killpg(child.pid, signal.SIGKILL)

    def events(self) -> Iterator[Event]:
        """The worker's events, without what a login script printed first or a last line that was cut off."""
        for line in self._stdout.partition(GREETING)[2].split(b"\n")[:-1]:
            try:
                yield Event.model_validate_json(line)
            except ValidationError:
                raise bad_reply(self._host, "a reply that is not valid") from None

    def failure(self) -> TouchstoneError:
        """The error that explains why there was no answer."""
        host, stderr = self._host, self._stderr.decode(errors="replace")
        if len(self._stdout) > _REPLY_BYTES:
            return bad_reply(host, f"more than {_REPLY_BYTES // limits.MIB} MiB")
        if self._timed_out:
            return Transient("ssh-timeout", f"{host.name} did not finish within {self._seconds:.0f} seconds")
        fix = f"install Touchstone {__version__} there, and give its path as execution.ssh.command"
        if version := self._other_version():
            return TouchstoneError("ssh-worker-version", f"{host.name} has Touchstone {version}; {fix}")
        if GREETING not in self._stdout and self._code not in (None, SSH_FAILED):
            cause = f"`{host.settings.command} worker` does not start on {host.name}"
            return TouchstoneError("ssh-worker-missing", f"{cause} ({' '.join(stderr.split())[-300:]}); {fix}")
        return host.failure(stderr)

    def _start(self) -> subprocess.Popen[bytes]:
        host, pipe = self._host, subprocess.PIPE
        argv, env = host.argv(host.settings.command, "worker"), host.environment
        try:
            return subprocess.Popen(argv, env=env, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True)
        except FileNotFoundError:
            raise TouchstoneError("ssh-missing", "ssh is not on PATH; install OpenSSH's client") from None

    def _exchange(self, child: subprocess.Popen[bytes], seconds: float) -> bool:
        """Write and read until the worker's output ends. False if the time ran out first."""
        assert child.stdin and child.stdout and child.stderr
        deadline, beat = time.monotonic() + seconds, 0.0
        streams = {child.stdout.fileno(): self._stdout, child.stderr.fileno(): self._stderr}
        while streams and len(self._stdout) <= _REPLY_BYTES and not self._other_version():
            now = time.monotonic()
            if now >= deadline:
                return False
            # The request holds a key, so it waits until the right program has answered.
            due = not child.stdin.closed and (self._unsent or now >= beat) and GREETING in self._stdout
            writers = [child.stdin.fileno()] if due else []
            readable, writable, _ = select.select(list(streams), writers, [], min(1, deadline - now))
            if not readable and child.poll() is not None:
                break
            for handle in readable:
                streams[handle] += (chunk := os.read(handle, _CHUNK))
                if not chunk:
                    del streams[handle]
            del self._stderr[:-_CHUNK]
            if writable:
                self._send(writable[0])
                beat = now + HEARTBEAT_SECONDS
        return True

    def _send(self, handle: int) -> None:
        try:
            self._unsent = self._unsent[os.write(handle, self._unsent[:_CHUNK] or b"\n") :]
        except BrokenPipeError:
            self._unsent = memoryview(b"")

    def _other_version(self) -> str | None:
        greeted = _GREETED.search(self._stdout, 0, _CHUNK)
        return greeted[1].decode(errors="replace") if greeted and greeted[0] != GREETING else None
