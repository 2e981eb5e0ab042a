"""The proxy's own connections: direct or through the operator's proxy, and never to a closed address."""

import http.client
import selectors
import socket
import ssl
import threading
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import cached_property
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

from touchstone.config.registries import logins_in, without_logins
from touchstone.core.container import CLOSED_NETWORKS
from touchstone.core.errors import TouchstoneError
from touchstone.registries import certificates
from touchstone.registries.credentials import Origin, basic

CHUNK_BYTES = 1 << 16
IDLE_SECONDS = 300
_CONNECT_SECONDS = 30


class Closed(OSError):
    """An address that installers may not reach."""


class ProxyRefused(OSError):
    """The operator's proxy refused the password."""


class Network:
    def __init__(self, closed: Sequence[str] = CLOSED_NETWORKS) -> None:
        self.authorities = certificates.trusted()
        self._closed = [ip_network(each) for each in closed]
        self._settings = getproxies_environment()
        self._proxies = {
            scheme: _operators_proxy(f"{name.upper()}_PROXY", self._settings[name])
            for scheme in ("http", "https")
            for name in ("all", scheme)
            if name in self._settings and (name == scheme or scheme not in self._settings)
        }

    def connect(self, origin: Origin) -> socket.socket:
        """A plain connection to the origin's port."""
        if not (proxy := self._proxy_for(origin)):
            return self._directly(origin)
        address, headers = proxy
        with ExitStack() as on_error:
            connection = on_error.enter_context(self._to_proxy(address))
            lines = [f"CONNECT {origin.host_and_port} HTTP/1.1", f"Host: {origin.host_and_port}"]
            lines += [f"{name}: {value}" for name, value in headers.items()]
            connection.sendall("\r\n".join([*lines, "", ""]).encode())
            with http.client.HTTPResponse(connection, method="CONNECT") as answer:
                answer.begin()
            if answer.status != 200:
                raise (ProxyRefused if answer.status == 407 else OSError)(f"{address} answered {answer.status}")
            on_error.pop_all()
        return connection

    def open(self, origin: Origin) -> tuple[http.client.HTTPConnection, dict[str, str] | None]:
        """A connection for requests. If it ends at the operator's proxy, also the headers for that."""
        connection = http.client.HTTPConnection(origin.host, origin.port)
        connection.auto_open = 0
        if origin.scheme == "https":
            connection.sock = self._tls.wrap_socket(self.connect(origin), server_hostname=origin.host)
        elif proxy := self._proxy_for(origin):
            connection.sock = self._to_proxy(proxy[0])
            return connection, proxy[1]
        else:
            connection.sock = self._directly(origin)
        return connection, None

    def is_closed(self, address: IPv4Address | IPv6Address) -> bool:
        plain = (address.ipv4_mapped if isinstance(address, IPv6Address) else None) or address
        return any(plain in network for network in self._closed)

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return certificates.verifying(self.authorities)

    def _proxy_for(self, origin: Origin) -> tuple[Origin, dict[str, str]] | None:
        if origin.host == "localhost" or proxy_bypass_environment(origin.host_and_port, self._settings):
            return None
        with suppress(ValueError):
            address = ip_address(origin.host)
            if address.is_loopback or self.is_closed(address) or self._in_bypassed_network(address):
                return None
        return self._proxies.get(origin.scheme)

    def _in_bypassed_network(self, address: IPv4Address | IPv6Address) -> bool:
        for entry in self._settings.get("no", "").split(","):
            with suppress(ValueError):
                if address in ip_network(entry.strip(), strict=False):
                    return True
        return False

    def _directly(self, origin: Origin) -> socket.socket:
        """It connects to the address that it checked, as a name may resolve differently the next time."""
        failure: OSError = Closed("that address is closed to installers")
        for *_, address in socket.getaddrinfo(origin.host, origin.port, type=socket.SOCK_STREAM):
            if not self.is_closed(ip_address(address[0])):
                try:
                    return _connected(str(address[0]), origin.port)
                except OSError as error:
                    failure = error
        raise failure

    def _to_proxy(self, proxy: Origin) -> socket.socket:
        connection = _connected(proxy.host, proxy.port)
        if proxy.scheme == "http":
            return connection
        # `ssl` cannot put TLS inside TLS, but it can on one end of a socket pair.
        secured = self._tls.wrap_socket(connection, server_hostname=proxy.host)
        ours, theirs = socket.socketpair()
        ours.settimeout(IDLE_SECONDS)
        threading.Thread(target=_relay_and_close, args=(secured, theirs), daemon=True).start()
        return ours


def relay(one: socket.socket, other: socket.socket) -> None:
    """Copy both ways until either side ends or both are idle for too long."""
    with selectors.PollSelector() as selector, suppress(OSError):
        for source, sink in ((one, other), (other, one)):
            source.setblocking(False)
            selector.register(source, selectors.EVENT_READ, (source, sink))
        while ready := selector.select(IDLE_SECONDS):
            for source, sink in (key.data for key, _ in ready):
                with suppress(ssl.SSLWantReadError, BlockingIOError):
                    if not (data := source.recv(CHUNK_BYTES)):
                        return
                    sink.settimeout(IDLE_SECONDS)
                    sink.sendall(data)
                    sink.setblocking(False)


def why_unreachable(origin: Origin | None, error: Exception) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        fix = "name the file of its authority in SSL_CERT_FILE or NODE_EXTRA_CA_CERTS"
        return f"the certificate of {origin} is not trusted ({error.verify_message}); {fix}"
    # The other errors quote what the server sent.
    return f"cannot reach {origin} ({error if isinstance(error, OSError) else type(error).__name__})"


def _relay_and_close(one: socket.socket, other: socket.socket) -> None:
    with one, other:
        relay(one, other)


def _connected(host: str, port: int) -> socket.socket:
    connection = socket.create_connection((host, port), _CONNECT_SECONDS)
    connection.settimeout(IDLE_SECONDS)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection


def _operators_proxy(variable: str, value: str) -> tuple[Origin, dict[str, str]]:
    url = value.strip() if "://" in value else f"http://{value.strip()}"
    try:
        address = Origin.of(without_logins(url))
    except ValueError:
        fix = 'write it like "http://user:password@proxy.example:3128", with the password percent-encoded'
        raise TouchstoneError("network-misconfigured", f"{variable} is no http or https proxy; {fix}") from None
    login = next(logins_in(variable, url), None)
    return address, {"Proxy-Authorization": basic(login.username or "", login.token)} if login else {}
