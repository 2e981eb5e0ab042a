"""The worker's end of standard input: the request, and then a heartbeat for as long as the runner waits."""

import os
import select
import signal
import threading
import time

from touchstone.core.errors import Transient
from touchstone.executors.ssh.messages import SILENCE_SECONDS, Request

_STDIN = 0


def receive() -> Request:
    received = bytearray()
    while chunk := _next(SILENCE_SECONDS):
        received += chunk
        if b"\n" in chunk:
            return Request.model_validate_json(received.partition(b"\n")[0])
    raise Transient("ssh-unavailable", "no request came; this command is for a runner to start, over SSH")


def watch(seconds: float) -> None:
    """Stop this process as SIGTERM does, once the runner has gone, fallen silent or waited `seconds`."""
    deadline, main = time.monotonic() + seconds, threading.get_ident()

    def wait() -> None:
        while (left := deadline - time.monotonic()) > 0 and _next(min(left, SILENCE_SECONDS)):
            pass
        signal.pthread_kill(main, signal.SIGTERM)

    threading.Thread(target=wait, daemon=True).start()


def _next(seconds: float) -> bytes:
    try:
        return os.read(_STDIN, 1 << 16) if select.select([_STDIN], [], [], seconds)[0] else b""
    except ConnectionError:
        return b""
