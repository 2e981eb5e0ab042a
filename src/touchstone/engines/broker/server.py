"""The loopback server that an agent CLI uses as its endpoint. Any caller may be hostile."""

import contextlib
import hmac
import json
import secrets
import socket
import socketserver
import threading
from collections.abc import Mapping
from http.server import BaseHTTPRequestHandler
from typing import Any, Self
from urllib.parse import quote

from touchstone.core import limits
from touchstone.engines.broker.apis import Route
from touchstone.engines.broker.endpoint import Endpoint
from touchstone.engines.broker.meter import Allowance
from touchstone.engines.broker.relay import Relay, Request
from touchstone.engines.broker.screening import PinnedModel
from touchstone.engines.common.documents import Document, json_object

REQUEST_BYTES = 32 * limits.MIB
# Parsed, a body of empty lists takes twenty times its size.
_REQUEST_VALUES = 1_000_000
_CONNECTIONS = 32
_POLL_SECONDS = 0.05


class Broker(socketserver.ThreadingTCPServer):
    """Serves one engine call. Its `token`, which the CLI gets instead of the key, is useless afterwards."""

    daemon_threads = True
    request_queue_size = _CONNECTIONS

    def __init__(self, endpoint: Endpoint, allowance: Allowance, model: str | None = None) -> None:
        self.relay = Relay(endpoint, allowance)
        self.api = endpoint.api
        self.pinned_model = PinnedModel(model)
        self.token = f"touchstone-{secrets.token_hex(24)}"
        # One request at a time, so that each budget check includes the cost of all earlier ones.
        self.request_lock = threading.Lock()
        self._free_connections = threading.Semaphore(_CONNECTIONS)
        super().__init__(("127.0.0.1", 0), _Handler)
        self.port = self.server_address[1]
        self.url = f"http://127.0.0.1:{self.port}"

    @property
    def variables(self) -> dict[str, str]:
        """The variables with which the API's usual clients find the broker."""
        return {self.api.spec.url_variable: self.url + self.api.base_path, self.api.spec.key_variable: self.token}

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(_POLL_SECONDS,), daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.relay.close()
        self.shutdown()
        self.server_close()

    def verify_request(self, request: Any, client_address: Any) -> bool:
        return self._free_connections.acquire(timeout=_POLL_SECONDS)

    def finish_request(self, request: Any, client_address: Any) -> None:
        try:
            super().finish_request(request, client_address)
        except Exception as error:  # A caller must not be able to fill the runner's log with tracebacks.
            self.relay.notes.append(f"a request failed ({type(error).__name__})")
        finally:
            self._free_connections.release()


class _Refused(Exception):
    def __init__(self, status: int, reason: str) -> None:
        self.status = status
        self.reason = reason


class _Handler(BaseHTTPRequestHandler):
    server: Broker
    timeout = 30
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        try:
            self._authenticate()
            route = self._route()
            with self.server.request_lock:
                answered = self.server.relay.forward(self._screened(route, self._body()), self)
        except _Refused as refused:
            self.server.relay.notes.append(f"refused {refused.reason}")
            self._fail(refused.status, "invalid_request_error", f"Touchstone refuses {refused.reason}")
        else:
            if not answered:
                self.server.relay.notes.append("stopped the agent, which may report that as a lack of quota")
                self._fail(self.server.api.stop_status, "insufficient_quota", "Touchstone stopped this run")

    def begin(self, status: int, headers: Mapping[str, str]) -> None:
        self.send_response(status)
        for name, value in {**headers, "connection": "close"}.items():
            self.send_header(name, value)
        with contextlib.suppress(OSError):
            self.end_headers()

    def write(self, data: bytes) -> None:
        try:
            self.wfile.write(data)
        except OSError:
            # Later writes then fail at once, where each would wait for a caller that does not read.
            with contextlib.suppress(OSError):
                self.connection.shutdown(socket.SHUT_RDWR)

    def log_message(self, format: str, *args: Any) -> None:
        """The relay's notes are the log."""

    def _authenticate(self) -> None:
        given = self.headers.get("x-api-key") or self.headers.get("x-goog-api-key")
        given = given or self.headers.get("authorization", "").removeprefix("Bearer ")
        if not hmac.compare_digest(given.encode(), self.server.token.encode()):
            raise _Refused(401, "a request without this call's token")

    def _route(self) -> Route:
        if route := self.server.api.route(self.path):
            return route
        raise _Refused(404, f"the route {self.path[:80]!a}")

    def _passed_headers(self) -> dict[str, str]:
        return {
            name.lower(): value
            for name, value in self.headers.items()
            if name.lower().startswith(self.server.api.passed_headers) and value.isascii() and value.isprintable()
        }

    def _body(self) -> Document:
        length = self.headers.get("content-length", "")
        if not length.isdecimal():
            raise _Refused(411, "a request without a length")
        if int(length) > REQUEST_BYTES:
            raise _Refused(413, f"a request of more than {REQUEST_BYTES:,} bytes")
        body = self.rfile.read(int(length))
        if sum(map(body.count, (b",", b"[", b"{"))) > _REQUEST_VALUES:
            raise _Refused(413, f"a request of more than {_REQUEST_VALUES:,} values")
        if not (request := json_object(body)):
            raise _Refused(400, "a request that is not a JSON object")
        return request

    def _screened(self, route: Route, body: Document) -> Request:
        api = self.server.api
        if forbidden := api.find_forbidden(body):
            raise _Refused(403, forbidden)
        asked = {**body, "model": route.model} if route.model else body
        pinned = dict(self.server.pinned_model.apply(asked, billed=route.pattern in api.billed_routes))
        if pinned != asked:
            self.server.relay.notes.append("a request for another model or tier was given this call's own")
        if route.model:
            route = route._replace(model=quote(pinned.pop("model").removeprefix("models/"), safe=""))
        return Request(route, self._passed_headers(), pinned)

    def _fail(self, status: int, kind: str, message: str) -> None:
        self.begin(status, {"content-type": "application/json", "x-should-retry": "false"})
        self.write(json.dumps({"type": "error", "error": {"type": kind, "code": kind, "message": message}}).encode())
