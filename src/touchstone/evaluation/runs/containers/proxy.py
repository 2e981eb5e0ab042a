"""A pack's only way out: an HTTP proxy on a Unix socket, which connects to the declared hosts and logs each request.

It runs in the runner's process. It never opens TLS, and it logs no path and no header.
"""

import json
import socket
import socketserver
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from ipaddress import IPv4Address, IPv6Address
from pathlib import Path
from typing import Any, BinaryIO, Self
from urllib.parse import urlsplit

from touchstone.core.container import CLOSED_NETWORKS
from touchstone.registries.credentials import Origin
from touchstone.registries.network import CHUNK_BYTES, Closed, Network
from touchstone.system import clock

CONNECTIONS = 256
_MAX_LOG_BYTES, _MOST_NAMED = 64 << 20, 10
_POLL_SECONDS, _CONNECT_SECONDS = 0.02, 30
_THIS_MACHINE = ("127.0.0.0/8", "0.0.0.0/8", "::1/128", "::/128")
_OF_ONE_HOP = {"host", "connection", "keep-alive", "proxy-connection", "proxy-authorization"}


class _OtherMachines(Network):
    """A pack's author chooses its hosts, and can make a name resolve to anything."""

    def __init__(self) -> None:
        super().__init__((*CLOSED_NETWORKS, *_THIS_MACHINE))

    def is_closed(self, address: IPv4Address | IPv6Address) -> bool:
        plain = (address.ipv4_mapped if isinstance(address, IPv6Address) else None) or address
        return super().is_closed(plain) or _is_own(plain)


def _is_own(address: IPv4Address | IPv6Address) -> bool:
    """Only an address of this machine can be bound."""
    with suppress(OSError), socket.socket(socket.AF_INET if address.version == 4 else socket.AF_INET6) as probe:
        probe.bind((str(address), 0))
        return True
    return False


class EgressProxy(socketserver.ThreadingUnixStreamServer):
    """`routes` gives the one address and port to which the operator sends a declared host."""

    daemon_threads = True
    request_queue_size = CONNECTIONS

    def __init__(self, path: Path, hosts: Iterable[str], routes: Mapping[str, tuple[str, int]], log: BinaryIO) -> None:
        self.hosts, self.routes, self.network = {host.lower() for host in hosts}, routes, _OtherMachines()
        self.denied: set[str] = set()
        self.log_is_full = False
        self._log, self._one_writer, self._has_ended = log, threading.Lock(), False
        self._open: set[socket.socket] = set()
        super().__init__(str(path), _Handler)

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(_POLL_SECONDS,), daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.shutdown()
        self.server_close()
        with self._one_writer:
            self._has_ended = True
        for connection in self._open.copy():
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def verify_request(self, request: Any, client_address: Any) -> bool:
        # A request has two sockets, and may still be connecting after its caller has gone.
        if is_taken := len(self._open) < 3 * CONNECTIONS:
            self._open.add(request)
        return is_taken

    def shutdown_request(self, request: Any) -> None:
        self._open.discard(request)
        super().shutdown_request(request)

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A pack must not be able to fill the terminal with tracebacks."""

    @contextmanager
    def connected(self, origin: Origin) -> Iterator[socket.socket]:
        route = self.routes.get(origin.host)
        with socket.create_connection(route, _CONNECT_SECONDS) if route else self.network.connect(origin) as upstream:
            self._open.add(upstream)
            try:
                yield upstream
            finally:
                self._open.discard(upstream)

    def record(self, method: str, origin: Origin | None, result: str, reason: str | None = None) -> bool:
        """False if it could not be logged, and then nothing may be sent."""
        host, port = (origin.host[:253], origin.port) if origin else (None, None)
        entry = {"method": method, "host": host, "port": port, "result": result, "reason": reason}
        if host in self.hosts and host in self.routes:
            entry["routed_to"] = "{}:{}".format(*self.routes[host])
        with self._one_writer:
            if self._has_ended:
                return False
            if host and result == "denied" and len(self.denied) < _MOST_NAMED:
                self.denied.add(host)
            self.log_is_full = self._log.tell() > _MAX_LOG_BYTES
            if not self.log_is_full:
                self._log.write(json.dumps({"utc": f"{clock.now():%Y-%m-%dT%H:%M:%SZ}", **entry}).encode() + b"\n")
                self._log.flush()
            return not self.log_is_full


class _Handler(BaseHTTPRequestHandler):
    server: EgressProxy
    # What follows the headers is relayed from the socket, so none of it may be read ahead.
    rbufsize = 0

    def do_CONNECT(self) -> None:
        try:
            origin = Origin.of(f"https://{self.path}" if self.command == "CONNECT" else self.path)
        except ValueError:
            return self._refuse(400, None, "denied", "not a web address")
        origin = origin._replace(host=origin.host.removesuffix("."))
        if origin.host not in self.server.hosts:
            return self._refuse(403, origin, "denied", "not in the manifest's network.egress")
        if origin.scheme == "https" and self.command != "CONNECT":
            return self._refuse(400, origin, "denied", "https needs CONNECT")
        try:
            with self.server.connected(origin) as upstream:
                if self.server.record(self.command, origin, "allowed"):
                    self._relay(origin, upstream)
        except Closed:
            self._refuse(403, origin, "denied", "an address of the runner's machine or its cloud; see --route")
        except OSError as error:
            self._refuse(502, origin, "unreachable", error.strerror or type(error).__name__)
        return None

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = do_CONNECT

    def log_message(self, format: str, *args: Any) -> None:
        """The proxy keeps its own log."""

    def _relay(self, origin: Origin, upstream: socket.socket) -> None:
        # A model may be silent for many minutes. The unit's end closes what is still open.
        upstream.settimeout(None)
        with suppress(OSError):
            if self.command == "CONNECT":
                self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            else:
                upstream.sendall(self._head(origin))
            sending = threading.Thread(target=_copy, args=(self.connection, upstream), daemon=True)
            sending.start()
            _copy(upstream, self.connection)
            sending.join()

    def _head(self, origin: Origin) -> bytes:
        """The request as a server expects it. A client that kept the connection could mean it for another host."""
        parts = urlsplit(self.path)
        lines = [f"{self.command} {parts.path or '/'}{parts.query and '?' + parts.query} {self.request_version}"]
        lines += [f"Host: {origin.authority}", "Connection: close"]
        lines += [f"{name}: {value}" for name, value in self.headers.items() if name.lower() not in _OF_ONE_HOP]
        return "\r\n".join([*lines, "", ""]).encode("latin-1")

    def _refuse(self, status: int, origin: Origin | None, result: str, reason: str) -> None:
        self.server.record(self.command, origin, result, reason)
        self.send_error(status, explain=f"Touchstone's egress proxy: {reason}")


def _copy(source: socket.socket, sink: socket.socket) -> None:
    try:
        while data := source.recv(CHUNK_BYTES):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)
    except OSError:
        for end in (source, sink):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
