"""Serves a `Site` over HTTP."""

import contextlib
import socket
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer

from touchstone.core.errors import TouchstoneError
from touchstone.dashboard.site import Site


class Dashboard(ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = 64

    def __init__(self, site: Site, host: str, port: int) -> None:
        self.site = site
        try:
            self.address_family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
            site.access.check_exposure(str(address[0]))
            super().__init__((str(address[0]), port), _Handler)
        except (OSError, UnicodeError) as error:
            message = f"cannot listen on {host}, port {port}: {error}; choose another --host or --port"
            raise TouchstoneError("cannot-listen", message) from None

    @property
    def url(self) -> str:
        host, port = self.socket.getsockname()[:2]
        return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"

    @property
    def link(self) -> str:
        """The URL to open, with the token if there is no password."""
        access = self.site.access
        return self.url if access.password else f"{self.url}?token={access.token}"


class _Handler(BaseHTTPRequestHandler):
    server: Dashboard
    timeout = 30

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):
            super().handle()

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        answer = self.server.site.answer(path, query, {name.lower(): value for name, value in self.headers.items()})
        self.send_response(answer.status)
        for name, value in answer.headers.items():
            self.send_header(name, value)
        body = b"".join(answer.body)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, format: str, *args: object) -> None:
        """Requests are not logged: an address may hold the token."""
