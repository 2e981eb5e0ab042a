"""Forwards one engine call's requests to the endpoint, retries them, and counts what they use."""

import json
import re
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple, Protocol

import httpx2

from touchstone.core import credentials, limits
from touchstone.core.errors import TouchstoneError
from touchstone.core.usage import Usage
from touchstone.engines.broker import local_server, refusals, screening
from touchstone.engines.broker.apis import Route
from touchstone.engines.broker.endpoint import Endpoint
from touchstone.engines.broker.meter import Allowance, PriceList, ReplyCounter, RunningTotal
from touchstone.engines.common.documents import Document, json_object
from touchstone.system import secrets

_NOTES_KEPT = 200
_REPLY_BYTES = 64 * limits.MIB
_EVENT = re.compile(rb"^(?:data:)?[ \t]*(\{.*)", re.MULTILINE)
# An endpoint that compresses a stream may hold events back until it has a block of them.
_OWN_HEADERS = {"content-type": "application/json", "accept-encoding": "identity"}


class Caller(Protocol):
    """The CLI's connection. Writing to a closed one does nothing."""

    def begin(self, status: int, headers: Mapping[str, str]) -> None: ...

    def write(self, data: bytes) -> None: ...


class Request(NamedTuple):
    """A CLI's request, once it is screened."""

    route: Route
    headers: Mapping[str, str]
    body: Document


class Relay:
    """Forwards one request at a time, until `stop_reason` is set.

    The CLI gets a reply only once it is complete, so it never acts on part of one, and a reply that breaks off can be
    retried without it noticing. `tool_calls` counts the commands and edits that the model asked for.
    """

    def __init__(self, endpoint: Endpoint, allowance: Allowance) -> None:
        allowance = allowance.on(endpoint)
        self.stop_reason: TouchstoneError | None = None
        self.tool_calls = 0
        self.was_rejected = False
        self.local = local_server.Observations()
        self.notes: deque[str] = deque(maxlen=_NOTES_KEPT)
        self.prices = PriceList(endpoint.url, allowance.prices)
        self._endpoint = endpoint
        self._allowance = allowance
        self._total = RunningTotal()
        self._closed = threading.Event()
        self._client = endpoint.client()
        self._recovered = self._has_answered = False
        self._signing = threading.Lock()
        # Retry only once money has been spent. A review follows a paid audit; a new audit can start over later.
        self._may_retry = allowance.purpose == "review"

    @property
    def usage(self) -> Usage:
        return self._total.usage

    @property
    def failure(self) -> TouchstoneError | None:
        """Why the call failed, once it has ended, if the cause is the endpoint or the budget."""
        return self.stop_reason or self.local.overflow

    def close(self) -> None:
        """Stops forwarding. Waits for a login renewal in progress, since abandoning it would lose the login."""
        self._closed.set()
        with self._signing:
            self._client.close()

    def forward(self, request: Request, caller: Caller) -> bool:
        """Sends a request and passes its reply to the caller. False if there is none, and the CLI must stop."""
        pauses: list[float] = []
        while not self._closed.is_set():
            self.stop_reason = self.stop_reason or self._allowance.exhausted_by(self.usage, self.prices.advice)
            if self.stop_reason:
                break
            try:
                failure, asked = self._attempt(request, caller)
            except TouchstoneError as error:
                failure, asked = error, None
            if failure is None:
                return True
            self.notes.append(str(failure))
            pause = refusals.pause_before_retry(failure, asked, pauses) if self._may_retry else None
            if pause is None:
                self.stop_reason = failure
                break
            pauses.append(pause)
            self._closed.wait(pause)
        return False

    def _attempt(self, request: Request, caller: Caller) -> tuple[TouchstoneError | None, float | None]:
        api, route, headers = self._endpoint.api, request.route, request.headers
        billed = route.pattern in api.billed_routes
        # Re-encode, so that a duplicate JSON key cannot show the endpoint a value that we did not check.
        sent = json.dumps(api.asking_for_usage(request.body), ensure_ascii=False, separators=(",", ":"))
        body = sent.encode(errors="replace")
        with self._signing:
            credential = self._endpoint.credentials(self._client)
        signed = {**api.implied_headers(headers), **headers, **credential, **_OWN_HEADERS}
        asked = {**request.body, "model": route.model} if route.model else request.body
        counter = ReplyCounter(api, self.prices, asked, len(body) if billed else 0)
        # It counts from now, in case the call ends while the model is thinking.
        self._total = self._total.followed_by(counter)
        try:
            with self._client.stream("POST", self._endpoint.url + route.path, headers=signed, content=body) as reply:
                if billed and reply.is_success:
                    self._may_retry = True
                    return self._pass_on(request, reply, counter, caller), refusals.asked_wait(reply.headers)
                counter.complete = True
                if reply.status_code == 401 and self._recover():
                    return self._attempt(request, caller)
                return self._refusal(reply, billed, caller)
        except httpx2.HTTPError as error:
            counter.complete |= isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError)
            self._may_retry |= not counter.complete
            cause = f"cannot be reached ({type(error).__name__}: {error})"
            return refusals.unavailable(self._endpoint, cause), None

    def _recover(self) -> bool:
        """Renews the login after a 401, at most once per engine call, so an agent cannot force endless renewals."""
        login, tried, self._recovered = self._endpoint.login, self._recovered, True
        with self._signing:
            return login is not None and not tried and login.recover(self._client)

    def _refusal(
        self, reply: httpx2.Response, billed: bool, caller: Caller
    ) -> tuple[TouchstoneError | None, float | None]:
        """Handles an error reply. One from an unbilled route goes to the CLI, as many gateways lack those routes."""
        text = self._redacted(reply.read())
        asked = refusals.asked_wait(reply.headers)
        if billed and (failure := self._classify(reply.status_code, text, asked)):
            return failure, asked
        caller.begin(reply.status_code, {"content-type": "application/json"})
        caller.write(text.encode())
        return None, None

    def _classify(self, status: int, text: str, asked: float | None = None) -> TouchstoneError | None:
        self.was_rejected = not local_server.TOO_LONG.search(text)
        if self._endpoint.is_local and (overflow := local_server.overflow(self._endpoint, text)):
            self.local.overflow = overflow
            # Before the first reply there is nothing that the CLI could compact.
            return None if self._has_answered else overflow
        return refusals.classify(self._endpoint, status, text, asked)

    def _note_answer(self, request: Request, counter: ReplyCounter) -> None:
        self._has_answered, self.was_rejected = True, False
        if self._endpoint.is_local:
            self.local.overflow = None
            self.local.was_offered_tools |= screening.offers_tools(request.body)
            self.local.called_a_tool |= counter.called_a_tool

    def _pass_on(
        self, request: Request, reply: httpx2.Response, counter: ReplyCounter, caller: Caller
    ) -> TouchstoneError | None:
        """Passes a reply to the CLI, or returns the endpoint's failure if it sent an error or broke off."""
        streamed = "event-stream" in reply.headers.get("content-type", "text/event-stream")
        body = self._read(reply, counter, streamed)
        if counter.error:
            if failure := self._classify(200, self._without_key(json.dumps(counter.error))):
                return failure
            body = self._without_key(body.decode(errors="replace")).encode()
        elif not (counter.ended if streamed else json_object(body)):
            return refusals.unavailable(self._endpoint, "ended its reply early, or does not speak this API")
        else:
            self._note_answer(request, counter)
        self.tool_calls += counter.tool_calls
        kind = "text/event-stream" if streamed else "application/json"
        caller.begin(reply.status_code, {**self._returned_headers(reply), "content-type": kind})
        caller.write(self._endpoint.api.as_asked(request.body, body) if streamed else body)
        return None

    def _read(self, reply: httpx2.Response, counter: ReplyCounter, streamed: bool) -> bytes:
        """Reads a reply, counting tokens as they arrive, since the engine call may end at any moment."""
        parts, chunks = [], self._chunks(reply)
        try:
            for part in _whole_lines(chunks) if streamed else [b"".join(chunks)]:
                for event in _EVENT.findall(part) if streamed else [part]:
                    counter.add(json_object(event))
                parts.append(part)
        except httpx2.HTTPError as error:
            self.notes.append(f"a reply broke off ({type(error).__name__})")
        return b"".join(parts)

    def _chunks(self, reply: httpx2.Response) -> Iterator[bytes]:
        size = 0
        for chunk in reply.iter_bytes():
            if self._closed.is_set():
                return
            if (size := size + len(chunk)) > _REPLY_BYTES:
                message = f"{self._endpoint.url} sent a reply of more than {_REPLY_BYTES:,} bytes; check base_url"
                raise TouchstoneError("engine-failed", message)
            yield chunk

    def _returned_headers(self, reply: httpx2.Response) -> dict[str, str]:
        found = {name: reply.headers.get(name, "") for name in self._endpoint.api.returned_headers}
        return {name: self._without_key(value) for name, value in found.items() if value and value.isascii()}

    def _redacted(self, body: bytes) -> str:
        # Re-encoding the JSON undoes any escaping that would hide the key.
        document = json_object(body)
        return self._without_key(json.dumps(document) if document else body.decode(errors="replace"))

    def _without_key(self, text: str) -> str:
        return credentials.redact(text, credentials.spellings(self._endpoint.key) | secrets.known())


def _whole_lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Regroups chunks into parts that end at a line feed, without delaying them."""
    pending: list[bytes] = []
    for chunk in chunks:
        lines, line_feed, rest = chunk.rpartition(b"\n")
        if line_feed:
            yield b"".join([*pending, lines, line_feed])
            pending.clear()
        pending.append(rest)
    yield b"".join(pending)
