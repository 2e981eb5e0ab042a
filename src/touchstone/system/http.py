"""Requests to one server. Each has a deadline, and the credential is sent to no other server."""

import contextlib
import os
import ssl
import time
from collections.abc import Callable, Iterator, Mapping
from email.utils import mktime_tz, parsedate_tz
from functools import cache, cached_property

import httpx2

from touchstone import __version__
from touchstone.core.errors import TouchstoneError

Response = httpx2.Response
_TIMEOUT = httpx2.Timeout(60, connect=15)
_MOST_REDIRECTS = 5
_KEPT_BYTES, _DOWNLOAD_SECONDS = 256_000, 60


class Unreachable(Exception):
    """No answer came. The request may have taken effect all the same."""


class Server:
    def __init__(
        self,
        headers: Callable[[], Mapping[str, str]],
        renew: Callable[[], None] | None = None,
        timeout: float | None = None,
    ) -> None:
        """`headers` is called before each request. After a 401, `renew` is called and the request is sent again."""
        self._headers, self._renew, self._timeout = headers, renew, timeout or _TIMEOUT

    def send(
        self, method: str, url: str, query: Mapping[str, str | int], body: object = None, etag: str | None = None
    ) -> Response:
        target = httpx2.URL(url, params=query) if query else httpx2.URL(url)
        condition = {"If-None-Match": etag} if etag else {}
        response = self._follow(method, target, body, condition)
        if response.status_code != 401 or self._renew is None:
            return response
        self._renew()
        return self._follow(method, target, body, condition)

    def end_of_download(self, url: str) -> str:
        """The last lines of the text that `url` redirects to, fetched with no credential. Empty if that fails."""
        with contextlib.suppress(httpx2.HTTPError, httpx2.InvalidURL):
            with self._client.stream("GET", url, headers=self._headers()) as redirect:
                target = redirect.next_request.url if redirect.next_request else None
            if target and target.scheme in ("https", redirect.url.scheme):
                with self._client.stream("GET", target) as download:
                    return _end_of(download.raise_for_status())
        return ""

    def download(self, url: str) -> bytes:
        """What `url` redirects to, fetched with no credential."""
        redirect = self.send("GET", url, {})
        try:
            target = redirect.next_request.url if redirect.next_request else None
            if target is None or target.scheme not in ("https", redirect.url.scheme):
                raise Unreachable(f"it answered {redirect.status_code}")
            return self._client.get(target).raise_for_status().content
        except httpx2.HTTPError as error:
            raise Unreachable(type(error).__name__) from error

    def chunks(self, method: str, url: str, headers: Mapping[str, str], body: object = None) -> Iterator[bytes]:
        """The body of a successful answer, as it comes. The headers do not follow a redirect to another origin."""
        try:
            target, sent = httpx2.URL(url), {**self._headers(), **headers}
            for _ in range(_MOST_REDIRECTS):
                with self._client.stream(method, target, json=body, headers=sent) as response:
                    following = response.next_request.url if response.next_request else None
                    if response.is_success:
                        yield from response.iter_bytes()
                        return
                if following is None or following.scheme not in ("https", target.scheme):
                    break
                target, sent = following, sent if _origin(following) == _origin(target) else {}
        except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
            raise Unreachable(str(error) or type(error).__name__) from error
        raise Unreachable(f"it answered {response.status_code}")

    def _follow(self, method: str, target: httpx2.URL, body: object, condition: Mapping[str, str]) -> Response:
        """Sends the request, and follows redirects within its origin. A redirect elsewhere is returned as it is."""
        for _ in range(_MOST_REDIRECTS):
            try:
                response = self._client.request(method, target, json=body, headers={**self._headers(), **condition})
            except httpx2.RequestError as error:
                raise Unreachable(str(error) or type(error).__name__) from error
            if response.next_request is None or _origin(response.next_request.url) != _origin(target):
                break
            target = response.next_request.url
        return response

    @cached_property
    def _client(self) -> httpx2.Client:
        try:
            headers = {"User-Agent": f"touchstone/{__version__}"}
            context = _tls_context(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))
            return httpx2.Client(timeout=self._timeout, headers=headers, verify=context)
        except (OSError, ValueError, ImportError, httpx2.InvalidURL) as error:
            message = f"cannot use the network ({error}); check SSL_CERT_FILE and the proxy variables"
            raise TouchstoneError("network-misconfigured", message) from error


@cache
def _tls_context(*_sources: str | None) -> ssl.SSLContext:
    """The TLS context. Cached, as loading certificates is slower than a request and `sync` has a client per member."""
    return httpx2.create_ssl_context()


def retry_after(response: Response) -> float | None:
    """The seconds that the server asks us to wait, if it says."""
    headers = response.headers
    asked = headers.get("retry-after", "")
    reset = headers.get("x-ratelimit-reset", "")
    if asked.isdecimal():
        return float(asked)
    until = _timestamp(asked)
    if until is None and headers.get("x-ratelimit-remaining") == "0" and reset.isdecimal():
        until = float(reset)
    # The server's clock, since ours may differ from it.
    now = _timestamp(headers.get("date", "")) or time.time()
    return None if until is None else max(0.0, until - now)


def next_query(response: Response) -> dict[str, str] | None:
    """The next page's query. The link's host is ignored: a server behind a proxy may get its own wrong."""
    link = response.links.get("next")
    return dict(httpx2.URL(link["url"]).params) if link else None


def _end_of(download: Response) -> str:
    kept, deadline = b"", time.monotonic() + _DOWNLOAD_SECONDS
    for chunk in download.iter_bytes():
        if time.monotonic() > deadline:
            return ""
        kept = (kept + chunk)[-_KEPT_BYTES:]
    return (kept.partition(b"\n")[2] if len(kept) == _KEPT_BYTES else kept).decode(errors="replace")


def _timestamp(http_date: str) -> float | None:
    parts = parsedate_tz(http_date)
    return mktime_tz(parts) if parts else None


def _origin(url: httpx2.URL) -> tuple[str, str, int | None]:
    return url.scheme, url.host, url.port
