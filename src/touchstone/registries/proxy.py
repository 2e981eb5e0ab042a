"""The loopback proxy through which one command fetches. Any caller may be hostile.

It reads only the requests to a registry's host. Every other encrypted connection is relayed unopened.
"""

import hmac
import http.client
import secrets
import socket
import socketserver
import ssl
import threading
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from typing import Any, Self
from urllib.parse import urlsplit

from touchstone.core import limits
from touchstone.registries import certificates
from touchstone.registries.credentials import Credential, Origin, basic, is_read
from touchstone.registries.network import (
    CHUNK_BYTES,
    IDLE_SECONDS,
    Closed,
    Network,
    ProxyRefused,
    relay,
    why_unreachable,
)

USER = "touchstone"
_REQUEST_BYTES = 16 * limits.MIB
_CONNECTIONS, _NOTES = 512, 5
_POLL_SECONDS, _GREETING_SECONDS = 0.02, 10
_OF_ONE_HOP = {
    *("connection", "keep-alive", "proxy-authenticate", "proxy-authorization", "proxy-connection", "te", "trailer"),
    *("transfer-encoding", "upgrade", "expect", "host", "content-length"),
}
# Others, such as X-HTTP-Method-Override, could turn a read into something else.
_SENT_WITH_TOKEN = {
    *("accept", "user-agent", "range", "if-range", "if-none-match", "if-modified-since", "cache-control"),
    *("content-type", "content-encoding", "git-protocol"),
}
# Others, such as Set-Cookie, could hold a session that is as good as the token.
_RETURNED_FOR_TOKEN = {
    *("content-type", "content-encoding", "content-range", "content-disposition", "accept-ranges", "location"),
    *("etag", "last-modified", "cache-control", "expires", "vary", "retry-after", "link"),
}
_Headers = Iterable[tuple[str, str]]


class RegistryProxy(socketserver.ThreadingTCPServer):
    """`aliases` are made-up hosts that stand for a registry's own. Its `password` is useless once it has closed."""

    daemon_threads = True
    request_queue_size = _CONNECTIONS

    def __init__(self, credentials: Sequence[Credential], network: Network, aliases: Mapping[str, Origin]) -> None:
        self.credentials, self.network, self.aliases = credentials, network, aliases
        self.password = secrets.token_hex(24)
        self.notes: dict[str, None] = {}
        self.operators_proxy_refused = False
        hosts = {each.origin.host for each in credentials if each.origin.scheme == "https"}
        self.tls: ssl.SSLContext | None
        # Through a proxy, npm checks the certificate of a numeric address against the name "localhost".
        self.authority, self.tls = certificates.issue({*hosts, "localhost"}) if hosts else (b"", None)
        self._open: set[socket.socket] = set()
        super().__init__(("127.0.0.1", 0), _Handler)
        self.port = self.server_address[1]
        self.url = f"http://{USER}:{self.password}@127.0.0.1:{self.port}"

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(_POLL_SECONDS,), daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.shutdown()
        self.server_close()
        for connection in self._open.copy():
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def verify_request(self, request: Any, client_address: Any) -> bool:
        if len(self._open) < _CONNECTIONS:
            self._open.add(request)
        return request in self._open

    def shutdown_request(self, request: Any) -> None:
        self._open.discard(request)
        super().shutdown_request(request)

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A caller must not be able to fill the runner's log with tracebacks."""

    def note(self, text: str) -> None:
        if len(self.notes) < _NOTES:
            self.notes[text] = None

    def credential_for(self, origin: Origin, target: str) -> Credential | None:
        nearest = max(self.credentials, key=lambda each: each.depth_of(origin, target), default=None)
        return nearest if nearest and nearest.depth_of(origin, target) else None


class _Refused(Exception):
    def __init__(self, status: int, reason: str) -> None:
        self.status, self.reason = status, reason


class _Handler(BaseHTTPRequestHandler):
    server: RegistryProxy
    protocol_version = "HTTP/1.1"
    timeout = _GREETING_SECONDS
    disable_nagle_algorithm = True
    _tunnel: Origin | None = None
    _upstream: tuple[Origin, http.client.HTTPConnection, dict[str, str] | None] | None = None

    def do_GET(self) -> None:
        origin, self._has_begun = None, False
        try:
            self._authenticate()
            origin, target = self._destination()
            if self.command == "CONNECT":
                self._connect(origin)
            else:
                self._forward(origin, target)
        except _Refused as refused:
            self._fail(refused.status, refused.reason)
        except (OSError, http.client.HTTPException, zlib.error) as error:
            self.server.operators_proxy_refused |= isinstance(error, ProxyRefused)
            reason = why_unreachable(origin, error)
            if not self._has_begun:
                self.server.note(reason)
            # Clients try again for minutes after a 502.
            is_final = isinstance(error, Closed | ProxyRefused | ssl.SSLCertVerificationError)
            self._fail(403 if is_final else 502, reason)

    do_CONNECT = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = do_GET

    def finish(self) -> None:
        self._close_upstream()
        super().finish()
        if self.connection is not self.request:
            self.connection.close()

    def log_message(self, format: str, *args: Any) -> None:
        """The proxy's notes are the log."""

    def _authenticate(self) -> None:
        given = self.headers.get("proxy-authorization", "").partition(" ")[2]
        expected = basic(USER, self.server.password).partition(" ")[2]
        if not (self._tunnel or hmac.compare_digest(given.encode(), expected.encode())):
            raise _Refused(407, "this proxy serves one command of Touchstone's")
        self.connection.settimeout(IDLE_SECONDS)

    def _destination(self) -> tuple[Origin, str]:
        try:
            if self._tunnel and self.path.startswith("/") and self.command != "CONNECT":
                return self._tunnel, self.path
            if self.command == "CONNECT" and not self._tunnel:
                return Origin.of(f"https://{self.path}"), ""
            origin, parts = Origin.of(self.path), urlsplit(self.path)
        except ValueError:
            raise _Refused(400, "that is no web address") from None
        return self.server.aliases.get(origin.host, origin), (parts.path or "/") + (parts.query and f"?{parts.query}")

    def _connect(self, origin: Origin) -> None:
        # Some clients ask for a tunnel even to send plain http.
        ours = next((each.origin for each in self.server.credentials if each.origin[1:] == origin[1:]), None)
        if ours is None:
            with self.server.network.connect(origin) as upstream:
                self._begin(200, ())
                relay(self.connection, upstream)
            self.close_connection = True
            return
        self._begin(200, ())
        self._tunnel, self.close_connection = ours, False
        if ours.scheme == "https" and self.server.tls:
            # The server keeps the first socket, to end the connection with.
            self.connection = self.server.tls.wrap_socket(self.request.dup(), server_side=True)
            self.rfile, self.wfile = self.connection.makefile("rb"), self.connection.makefile("wb")

    def _forward(self, origin: Origin, target: str) -> None:
        if not (target.isascii() and target.isprintable()):
            raise _Refused(400, "that is no web address")
        credential, body = self.server.credential_for(origin, target), self._body()
        if credential is None:
            headers = {name: value for name, value in self.headers.items() if name.lower() not in _OF_ONE_HOP}
            answer = self._send(origin, target, headers, body)
            if answer.status == 401 and any(each.origin == origin for each in self.server.credentials):
                address = f"{origin}{target.partition('?')[0][:200]}"
                self.server.note(f"{address} is under no registry's url, so it got no token; add a [registry] for it")
            passed = [(name, value) for name, value in answer.getheaders() if name.lower() not in _OF_ONE_HOP]
            self._reply(answer.status, passed, _length(answer), _chunks(answer))
        elif is_read(self.command, target):
            self._reply_masked(self._send_with(credential, target, body), credential)
        else:
            raise _Refused(403, f"an install may only read {credential.url}")

    def _send_with(self, credential: Credential, target: str, body: bytes) -> http.client.HTTPResponse:
        headers = {name: value for name, value in self.headers.items() if name.lower() in _SENT_WITH_TOKEN}
        headers["Accept-Encoding"] = "gzip" if self._takes_gzip else "identity"
        for form in credential.headers:
            answer = self._send(credential.origin, target, {**headers, "Authorization": form}, body)
            if answer.status != 401:
                break
            self._close_upstream()
        if answer.status in (401, 403):
            credential.refusals.add(answer.status)
        elif answer.status < 400:
            credential.accepted = True
            credential.headers = sorted(credential.headers, key=form.__ne__)
        return answer

    @property
    def _takes_gzip(self) -> bool:
        return "gzip" in self.headers.get("accept-encoding", "") and "range" not in self.headers

    def _reply_masked(self, answer: http.client.HTTPResponse, credential: Credential) -> None:
        headers = {
            name.lower(): credential.masked(value.encode("latin-1")).decode("latin-1")
            for name, value in answer.getheaders()
            if name.lower() in _RETURNED_FOR_TOKEN
        }
        length, chunks = _length(answer), _chunks(answer)
        if answer.status >= 300:
            # An error page may quote the request.
            headers.pop("content-encoding", None)
            if answer.length is None or answer.length > CHUNK_BYTES:
                self._close_upstream()
            else:
                answer.read()
            length, chunks = 0, iter(())
        elif headers.get("content-encoding", "").lower() == "gzip" and self._takes_gzip:
            del headers["content-encoding"]
            length, chunks = None, _unzipped(chunks)
        self._reply(answer.status, headers.items(), length, credential.masked_stream(chunks))

    def _send(self, origin: Origin, target: str, headers: Mapping[str, str], body: bytes) -> http.client.HTTPResponse:
        if self._upstream and self._upstream[0] == origin and not body:
            # The server may have closed it since.
            with suppress(OSError, http.client.HTTPException):
                return self._request(target, headers, body)
        self._close_upstream()
        self._upstream = origin, *self.server.network.open(origin)
        return self._request(target, headers, body)

    def _request(self, target: str, headers: Mapping[str, str], body: bytes) -> http.client.HTTPResponse:
        assert self._upstream
        origin, connection, for_proxy = self._upstream
        address = target if for_proxy is None else f"{origin}{target}"
        connection.request(
            self.command, address, body or None, {"Host": origin.authority, **headers, **(for_proxy or {})}
        )
        answer = connection.getresponse()
        if answer.status == 407 and for_proxy is not None:
            raise ProxyRefused("your proxy answered 407")
        return answer

    def _close_upstream(self) -> None:
        if self._upstream:
            self._upstream[1].close()
        self._upstream = None

    def _body(self) -> bytes:
        body, is_chunked = bytearray(), "chunked" in self.headers.get("transfer-encoding", "").lower()
        while True:
            try:
                size = int(self.rfile.readline(32), 16) if is_chunked else int(self.headers.get("content-length", "0"))
            except ValueError:
                raise _Refused(400, "the request's length is no number") from None
            if not 0 <= size <= _REQUEST_BYTES - len(body):
                raise _Refused(413, f"a request may have {_REQUEST_BYTES:,} bytes")
            body += self.rfile.read(size)
            if is_chunked:
                self.rfile.readline(2)
            if not (is_chunked and size):
                return bytes(body)

    def _reply(self, status: int, headers: _Headers, length: int | None, chunks: Iterable[bytes]) -> None:
        is_chunked = length is None and self.command != "HEAD" and status not in (204, 304)
        framing = [("Transfer-Encoding", "chunked")] if is_chunked else []
        self._begin(status, [*headers, *(framing if length is None else [("Content-Length", str(length))])])
        for chunk in filter(None, chunks):
            self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk) if is_chunked else chunk)
        if is_chunked:
            self.wfile.write(b"0\r\n\r\n")

    def _begin(self, status: int, headers: _Headers) -> None:
        self._has_begun = True
        self.send_response_only(status)
        for name, value in headers:
            self.send_header(name, value)
        self.end_headers()

    def _fail(self, status: int, reason: str) -> None:
        """Once an answer has begun, only a broken connection can tell the client."""
        self.close_connection = True
        if not self._has_begun:
            text = f"Touchstone: {reason}\n".encode()
            challenge = [("Proxy-Authenticate", 'Basic realm="touchstone"')] if status == 407 else []
            self._reply(
                status, [("Connection", "close"), *challenge], len(text), [] if self.command == "HEAD" else [text]
            )


def _length(answer: http.client.HTTPResponse) -> int | None:
    given = answer.getheader("content-length", "")
    return int(given) if given.isdecimal() and not answer.chunked else None


def _chunks(answer: http.client.HTTPResponse) -> Iterator[bytes]:
    while chunk := answer.read(CHUNK_BYTES):
        yield chunk
    if answer.length:
        raise http.client.IncompleteRead(b"", answer.length)


def _unzipped(chunks: Iterable[bytes]) -> Iterator[bytes]:
    decoder, is_empty = zlib.decompressobj(zlib.MAX_WBITS | 16), True
    for chunk in chunks:
        rest, is_empty = chunk, False
        while rest:
            yield decoder.decompress(rest, CHUNK_BYTES)
            rest = decoder.unconsumed_tail
    yield decoder.flush()
    if not (decoder.eof or is_empty):
        raise zlib.error("the answer was cut short")
