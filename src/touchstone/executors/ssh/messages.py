"""The messages between the runner and the worker on the SSH host, each one line of JSON.

After its request, the runner sends heartbeats on the worker's standard input for as long as it waits.
"""

import os
import select
import signal
import threading
import time
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from touchstone import __version__
from touchstone.core.answers import Value
from touchstone.core.candidate import Candidate, Verification
from touchstone.core.errors import Transient
from touchstone.core.leads import Found
from touchstone.core.run_state import Admission, Analysis, Section
from touchstone.core.usage import Usage
from touchstone.ports.executor import Failure, Word

GREETING_START = b"touchstone-worker "
GREETING = GREETING_START + __version__.encode() + b"\n"
HEARTBEAT_SECONDS = 5
SILENCE_SECONDS = 90
_MAX_USAGE = 10**12

Method = Literal["is_independent", "check_engine", "attachments", "find_leads", "step", "verify"]
_STDIN = 0


def _plausible(usage: Usage) -> Usage:
    amounts = (usage.input_tokens, usage.cached_tokens, usage.output_tokens, usage.cost_usd or 0)
    if not all(0 <= amount < _MAX_USAGE for amount in amounts):
        raise ValueError("no call uses this much, or this little")
    return usage


class Request(Value):
    """Once the budget is used up, `spent` replaces `engine`: the error to raise if the worker needs the engine."""

    method: Method
    seconds: float
    state_dir: str
    workdir: str
    settings: dict[str, Any]
    files: dict[str, bytes]
    loop: str
    run: str = ""
    config_path: str | None
    engine: dict[str, Any] | None = None
    spent: Failure | None = None
    variables: dict[str, str] = Field(default={}, repr=False)
    admission: Admission | None = None
    harness_commit: str | None = None
    analysis: Analysis | None = None
    attachments: tuple[Section, ...] = ()
    candidate: Candidate | None = None


class Call(Value):
    phase: Word
    usage: Annotated[Usage, AfterValidator(_plausible)]
    transcript: str


class Answer(Value):
    failure: Failure | None = None
    independent: bool = False
    attachments: tuple[Section, ...] = ()
    analysis: Analysis | None = None
    verification: Verification | None = None
    found: Found | None = None


class Event(Value):
    """`calling` is sent before an engine call, so that the runner can charge for it if the connection drops."""

    calling: bool = False
    call: Call | None = None
    answer: Answer | None = None


def receive_request() -> Request:
    received = bytearray()
    while chunk := _read_stdin(SILENCE_SECONDS):
        received += chunk
        if b"\n" in chunk:
            return Request.model_validate_json(received.partition(b"\n")[0])
    raise Transient("ssh-unavailable", "no request came; this command is for a runner to start, over SSH")


def stop_when_abandoned(seconds: float) -> None:
    """Stop this process as SIGTERM does, once the runner has gone, fallen silent or waited `seconds`."""
    deadline, main = time.monotonic() + seconds, threading.get_ident()

    def wait() -> None:
        while (left := deadline - time.monotonic()) > 0 and _read_stdin(min(left, SILENCE_SECONDS)):
            pass
        signal.pthread_kill(main, signal.SIGTERM)

    threading.Thread(target=wait, daemon=True).start()


def _read_stdin(seconds: float) -> bytes:
    try:
        return os.read(_STDIN, 1 << 16) if select.select([_STDIN], [], [], seconds)[0] else b""
    except ConnectionError:
        return b""
