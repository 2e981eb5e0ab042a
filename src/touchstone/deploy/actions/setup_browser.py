"""The browser's part of the manifest flow: a form that goes to GitHub, and the code that comes back."""

import hmac
import queue
import re
import secrets
import tempfile
import threading
from collections.abc import Callable
from dataclasses import dataclass
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer
from urllib.parse import parse_qsl

from touchstone.core.errors import Blocked
from touchstone.forges.github.admin import Admin, manifest
from touchstone.system.templates import render

_CODE = re.compile(r"[\w-]{8,200}", re.ASCII)
_HEADERS = {
    "Content-Type": "text/html; charset=utf-8",
    "Content-Security-Policy": "default-src 'none'; base-uri 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
}
IF_APP_EXISTS = (
    "If GitHub has already made the App, run `touchstone actions setup --manual-code` within the hour, and paste the "
    "value of `code` from the browser's address bar. After that, generate a private key in the App's settings and run "
    "`touchstone actions setup --app-id ID < KEY.pem`, or delete the App and start again."
)


@dataclass(frozen=True)
class Operator:
    say: Callable[[str], None]
    show: Callable[[str], None]
    """Opens an address in the browser."""
    ask: Callable[[str], str]
    ask_hidden: Callable[[str], str]


def receive_code(admin: Admin, operator: Operator, port: int, seconds: float) -> str:
    with _Loopback(port) as server:
        origin = f"http://127.0.0.1:{server.server_address[1]}"
        server.form = _form(admin, origin, server.state)
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            operator.show(f"{origin}/start?state={server.state}")
            return server.codes.get(timeout=seconds)
        except queue.Empty:
            message = f"GitHub sent no code in {seconds:g} seconds; run setup again. {IF_APP_EXISTS}"
            raise Blocked("setup-incomplete", message) from None
        finally:
            server.shutdown()


def ask_for_code(admin: Admin, operator: Operator, port: int) -> str:
    state = secrets.token_hex(16)
    with tempfile.TemporaryDirectory(prefix="touchstone-setup-") as folder:
        page = Path(folder, "create-app.html")
        page.write_text(_form(admin, f"http://127.0.0.1:{port}", state), encoding="utf-8")
        operator.say("Unless you have a code already, create the App from this page. It may be copied elsewhere.")
        operator.show(page.as_uri())
        operator.say("GitHub then sends you to an address that does not load.")
        pasted = operator.ask_hidden("Paste that address, or its code: ").strip().strip("'\"")
    fields = dict(parse_qsl(pasted.rpartition("?")[2]))
    if fields.get("state", state) != state:
        message = "that address is from another setup; if you started that one too, paste only the value of its `code`"
        raise Blocked("setup-incomplete", message)
    if not _CODE.fullmatch(code := fields.get("code", pasted.partition("&")[0])):
        raise Blocked("setup-incomplete", "that is not a code; run setup again, and paste what follows `code=`")
    return code


def apps_page(admin: Admin) -> str:
    owner = f"/organizations/{admin.repository.owner.login}" if admin.repository.in_organization else ""
    return f"{admin.site}{owner}/settings/apps"


def _form(admin: Admin, origin: str, state: str) -> str:
    fields = manifest(admin.site, admin.repository.full_name, f"{origin}/callback")
    return render("app-manifest.html.j2", target=f"{apps_page(admin)}/new?state={state}", manifest=fields)


class _Loopback(ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True

    def __init__(self, port: int) -> None:
        self.state, self.form = secrets.token_hex(16), ""
        self.codes: queue.Queue[str] = queue.Queue()
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except OSError as error:
            message = f"cannot listen on port {port} ({error.strerror}); choose a --callback-port, or --manual-code"
            raise Blocked("cannot-listen", message) from None


class _Handler(BaseHTTPRequestHandler):
    server: _Loopback
    timeout = 30

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        fields = dict(parse_qsl(query))
        if not hmac.compare_digest(fields.get("state", "").encode(), self.server.state.encode()):
            self._send(HTTPStatus.FORBIDDEN, "This address is not from the setup that is running.")
        elif path == "/start":
            self._send(HTTPStatus.OK, self.server.form)
        elif path == "/callback" and _CODE.fullmatch(code := fields.get("code", "")):
            try:
                self._send(HTTPStatus.OK, "Touchstone has the code. Go back to the terminal.")
            finally:
                self.server.codes.put(code)
        else:
            self._send(HTTPStatus.NOT_FOUND, "No such page.")

    def _send(self, status: HTTPStatus, text: str) -> None:
        body = text.encode()
        self.send_response(status)
        for name, value in {**_HEADERS, "Content-Length": str(len(body))}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        """Log nothing, as a request's URL holds the code."""
