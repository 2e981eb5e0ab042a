"""Serves the page, its style sheet and the metrics."""

import contextlib
import logging
import socket
import threading
import time
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from urllib.parse import parse_qs, urlencode

from touchstone.core.errors import TouchstoneError
from touchstone.core.reporting.report import MemberView
from touchstone.dashboard.access import Access
from touchstone.dashboard.metrics import render_metrics
from touchstone.dashboard.page import render_page
from touchstone.system import clock
from touchstone.system.resources import resource
from touchstone.system.secrets import safe_to_show

log = logging.getLogger(__name__)
Source = Callable[[], list[MemberView]]
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_ASK_FOR_PASSWORD = "Give the dashboard's password, with any user name.\n"
_ASK_FOR_TOKEN = (
    "Open the link that `touchstone dashboard` printed; it is new at each start.\n"
    "Its token also serves as a password, with any user name.\n"
)


def cached(source: Source, seconds: float = 5) -> Source:
    """Reuses the result of `source` for `seconds`, so that simultaneous requests read the fleet only once."""
    lock = threading.Lock()
    members: list[MemberView] = []
    expires = float("-inf")

    def read() -> list[MemberView]:
        nonlocal members, expires
        with lock:
            if time.monotonic() >= expires:
                members = source()
                expires = time.monotonic() + seconds
            return members

    return read


class Dashboard(ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = 64

    def __init__(self, source: Source, access: Access, host: str, port: int) -> None:
        self.source, self.access = source, access
        try:
            self.address_family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
            access.check_exposure(str(address[0]))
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
        return self.url if self.access.password else f"{self.url}?token={self.access.token}"


class _Handler(BaseHTTPRequestHandler):
    server: Dashboard
    timeout = 30

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):
            super().handle()

    def do_GET(self) -> None:
        headers = dict(_HEADERS)
        status, kind, text = self._answer(headers)
        body = text.encode(errors="replace")
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.send_header("Content-Type", f"text/{kind}; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def _answer(self, headers: dict[str, str]) -> tuple[HTTPStatus, str, str]:
        """Authenticates and routes the request. Returns status, text subtype and body, and may add to `headers`."""
        access, host = self.server.access, self.headers.get("Host", "")
        if not access.allows_host(host):
            return HTTPStatus.FORBIDDEN, "plain", "Unknown host name. Start the dashboard with --allow-host NAME.\n"
        path, _, written = self.path.partition("?")
        query = parse_qs(written)
        tokens = query.pop("token", [])
        if not (
            any(map(access.is_token, tokens))
            or access.has_cookie(self.headers.get("Cookie", ""), host)
            or access.has_secret(self.headers.get("Authorization", ""))
        ):
            headers["WWW-Authenticate"] = 'Basic realm="Touchstone", charset="UTF-8"'
            return HTTPStatus.UNAUTHORIZED, "plain", _ASK_FOR_PASSWORD if access.password else _ASK_FOR_TOKEN
        if tokens and path == "/" and not access.password:
            headers["Set-Cookie"] = access.cookie(host)
            headers["Location"] = f"./?{urlencode(query, doseq=True)}" if query else "./"
            return HTTPStatus.SEE_OTHER, "plain", "Signed in. Follow the redirect, and keep the cookie.\n"
        try:
            return self._route(path, query.get("member"))
        except (TouchstoneError, OSError) as error:
            return HTTPStatus.SERVICE_UNAVAILABLE, "plain", safe_to_show(f"Cannot read the state: {error}\n")
        except Exception:
            log.exception("this is a bug in Touchstone; please report it")
            return HTTPStatus.INTERNAL_SERVER_ERROR, "plain", "The dashboard failed. Its log says why.\n"

    def _route(self, path: str, wanted: list[str] | None) -> tuple[HTTPStatus, str, str]:
        if path == "/style.css":
            return HTTPStatus.OK, "css", (resource("templates") / "dashboard.css").read_text(encoding="utf-8")
        if path == "/metrics":
            return HTTPStatus.OK, "plain; version=0.0.4", render_metrics(self.server.source(), clock.now())
        if path == "/":
            members = [member for member in self.server.source() if not wanted or member.name in wanted]
            if members or not wanted:
                return HTTPStatus.OK, "html", render_page(members, clock.now(), filtered=bool(wanted))
        return HTTPStatus.NOT_FOUND, "plain", "No such page or member.\n"

    def log_message(self, format: str, *args: object) -> None:
        """Requests are not logged: an address may hold the token."""
