"""How the operator's commands reach the hub: at its address, or by a command in its container or pod."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol, TypeVar

from pydantic import BaseModel, ValidationError

from touchstone.core import hub, sanitize
from touchstone.core.errors import TouchstoneError, Transient
from touchstone.core.hub import tokens
from touchstone.core.limits import MIB
from touchstone.system import process
from touchstone.system.hub_http import HubAddress, refusal

LARGEST_ANSWER = 256 * MIB
_SECONDS = 60
_STATUS_LENGTH = 3

Answer = TypeVar("Answer")


class HubAccess(Protocol):
    def post(self, path: str, request: BaseModel) -> bytes: ...


def ask_hub(access: HubAccess, path: str, request: BaseModel, parse: Callable[[bytes], Answer]) -> Answer:
    """Sends the request, and reads the answer with one of pydantic's parsers."""
    try:
        return parse(access.post(path, request))
    except ValidationError:
        raise unreadable_answer() from None


def unreadable_answer() -> TouchstoneError:
    message = "the hub's answer is not of this version; render and start the fleet again, or check hub.url"
    return TouchstoneError("hub-refused", message)


@dataclass(frozen=True)
class AtAddress:
    url: str
    key: str = field(repr=False)

    def post(self, path: str, request: BaseModel) -> bytes:
        token = tokens.campaign_token if path in hub.STEERING_PATHS else tokens.operator_token
        return HubAddress(self.url, token(self.key)).post(path, request.model_dump_json())


@dataclass(frozen=True)
class ByCommand:
    """`run` starts a program in the hub's container, so no port has to be open and the operator needs no token."""

    place: str
    run: Callable[[Sequence[str]], process.Completed]

    def post(self, path: str, request: BaseModel) -> bytes:
        options = ("--silent", "--show-error", "--noproxy", "*", "--max-time", str(_SECONDS), "-w", "%{http_code}")
        sent = ("--header", f"@{hub.STATE}/{hub.OPERATOR_FILE}", "--data-raw", request.model_dump_json())
        done = self.run(["curl", *options, *sent, f"http://127.0.0.1:{hub.PORT}{path}"])
        body, status = done.stdout[:-_STATUS_LENGTH], done.stdout[-_STATUS_LENGTH:]
        if not (done.ok and status.isdigit()):
            cause = sanitize.gist(done.stderr.decode(errors="replace") or done.output, 200)
            raise Transient("hub-unavailable", f"the hub in {self.place} does not answer ({cause})")
        if status != b"200":
            raise refusal(self.place, int(status), body)
        return body


def in_cluster(deployment: str) -> ByCommand:
    """Reaches the hub with `kubectl exec`, in the current context and namespace."""

    def run(argv: Sequence[str]) -> process.Completed:
        command = ["kubectl", "exec", f"deployment/{deployment}", "--", *argv]
        try:
            return process.run(command, env=os.environ, timeout=2 * _SECONDS, max_output=LARGEST_ANSWER)
        except FileNotFoundError:
            message = "this fleet is on Kubernetes, and `kubectl` is not on PATH; install it, or set hub.url"
            raise TouchstoneError("hub-unavailable", message) from None

    return ByCommand(f"deployment/{deployment}", run)
