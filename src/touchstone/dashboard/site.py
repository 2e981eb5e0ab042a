"""Answers the dashboard's requests, whichever server takes them."""

import logging
import re
import threading
import time
from collections.abc import Iterable, Mapping
from http import HTTPStatus
from typing import NamedTuple
from urllib.parse import parse_qsl, urlencode

from touchstone.core.errors import TouchstoneError
from touchstone.core.reporting.inbox import KIND_NAMES
from touchstone.core.reporting.overview import Overview, OverviewSource
from touchstone.dashboard.access import Access
from touchstone.dashboard.change_page import from_report, render_change
from touchstone.dashboard.metrics import render_metrics
from touchstone.dashboard.page import render_inbox, render_overview
from touchstone.dashboard.rendering import render_html
from touchstone.dashboard.spread_page import render_assignment
from touchstone.system import clock
from touchstone.system.resources import resource
from touchstone.system.secrets import safe_to_show

log = logging.getLogger(__name__)
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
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


class Answer(NamedTuple):
    status: int
    headers: dict[str, str]
    body: Iterable[bytes]


class _LastReading:
    """Reuses an overview for some seconds, so that simultaneous requests read the fleet only once."""

    def __init__(self, source: OverviewSource, seconds: float) -> None:
        self._source, self._seconds, self._lock = source, seconds, threading.Lock()
        self._overview: Overview | None = None
        self._member: str | None = None
        self._expires = 0.0

    def read(self, member: str | None) -> Overview:
        with self._lock:
            if self._overview is None or member != self._member or time.monotonic() >= self._expires:
                self._overview = None  # A large fleet is then in memory only once.
                self._overview = self._source.overview(member)
                self._member, self._expires = member, time.monotonic() + self._seconds
            return self._overview


class Site:
    """Several threads may call `answer` at once. It blocks while the source is read."""

    def __init__(self, source: OverviewSource, access: Access, *, cache_seconds: float = 5) -> None:
        self.access, self._source = access, source
        self._fleet, self._member = _LastReading(source, cache_seconds), _LastReading(source, cache_seconds)

    def overview(self, member: str | None = None) -> Overview:
        return (self._member if member else self._fleet).read(member)

    def answer(self, path: str, query: str, headers: Mapping[str, str]) -> Answer:
        """Answers a GET. The names in `headers` are in lower case."""
        if answer := self.check_reader(path, query, headers):
            return answer
        try:
            return self._route(path, dict(parse_qsl(query)))
        except (TouchstoneError, OSError) as error:
            return _plain(HTTPStatus.SERVICE_UNAVAILABLE, safe_to_show(f"Cannot read the state: {error}\n"))
        except Exception:
            log.exception("this is a bug in Touchstone; please report it")
            return _plain(HTTPStatus.INTERNAL_SERVER_ERROR, "The dashboard failed. Its log says why.\n")

    def check_reader(self, path: str, query: str, headers: Mapping[str, str]) -> Answer | None:
        """The answer to a reader who is refused or is signing in; None for one who may read. It never blocks."""
        access, host, asked = self.access, headers.get("host", ""), dict(parse_qsl(query))
        if not access.allows_host(host):
            return _plain(HTTPStatus.FORBIDDEN, "Unknown host name. Start the dashboard with --allow-host NAME.\n")
        token = asked.pop("token", "")
        if not (
            access.is_token(token)
            or access.has_cookie(headers.get("cookie", ""), host)
            or access.has_secret(headers.get("authorization", ""))
        ):
            challenge = {"WWW-Authenticate": 'Basic realm="Touchstone", charset="UTF-8"'}
            return _plain(HTTPStatus.UNAUTHORIZED, _ASK_FOR_PASSWORD if access.password else _ASK_FOR_TOKEN, challenge)
        if token and path == "/" and not access.password:
            redirect = {"Set-Cookie": access.cookie(host), "Location": f"./?{urlencode(asked)}" if asked else "./"}
            return _plain(HTTPStatus.SEE_OTHER, "Signed in. Follow the redirect, and keep the cookie.\n", redirect)
        return None

    def _route(self, path: str, asked: Mapping[str, str]) -> Answer:
        if path == "/style.css":
            return _answer(HTTPStatus.OK, "css", (resource("templates") / "dashboard.css").read_bytes())
        if path == "/metrics":
            return _answer(HTTPStatus.OK, "plain; version=0.0.4", render_metrics(self.overview(), clock.now()))
        if path == "/change":
            page = self._change_page(asked)
        elif path == "/spread":
            page = self._assignment_page(asked)
        elif path in ("/", "/inbox"):
            page = self._overview_page(path, asked)
        else:
            return _plain(HTTPStatus.NOT_FOUND, "No such page.\n")
        status = HTTPStatus.OK if page else HTTPStatus.NOT_FOUND
        page = page or render_html("dashboard-missing", clock.now())
        return _answer(status, "html", page.encode(errors="replace"))

    def _overview_page(self, path: str, asked: Mapping[str, str]) -> str | None:
        member, number = asked.get("member"), _page_number(asked)
        overview = self.overview(member)
        if member and not overview.members:
            return None
        if path == "/":
            return render_overview(overview, clock.now(), member, asked.get("find", "").strip(), number)
        kind = next((each for each in KIND_NAMES if each == asked.get("kind", "repair")), None)
        return kind and render_inbox(overview, clock.now(), member, kind, asked.get("cause"), number)

    def _change_page(self, asked: Mapping[str, str]) -> str | None:
        member, finding = asked.get("member"), asked.get("id")
        if not (member and finding):
            return None
        change = self._source.change(member, finding) or from_report(self.overview(member), finding)
        return render_change(member, change, clock.now()) if change else None

    def _assignment_page(self, asked: Mapping[str, str]) -> str | None:
        if not re.fullmatch(r"[a-z0-9-]{1,64}", identity := asked.get("id", "")):
            return None
        return render_assignment(self._source.assignment(identity), clock.now(), _page_number(asked))


def _page_number(asked: Mapping[str, str]) -> int:
    written = asked.get("page", "")
    return int(written) if written.isdecimal() and len(written) < 10 else 1


def _plain(status: HTTPStatus, text: str, headers: Mapping[str, str] | None = None) -> Answer:
    answer = _answer(status, "plain", text.encode(errors="replace"))
    return answer._replace(headers={**answer.headers, **(headers or {})})


def _answer(status: HTTPStatus, kind: str, body: bytes | Iterable[bytes]) -> Answer:
    pieces = [body] if isinstance(body, bytes) else body
    return Answer(int(status), {**_HEADERS, "Content-Type": f"text/{kind}; charset=utf-8"}, pieces)
