"""Requests to the hub. They use the standard library, which a wake loads far faster than the forge's client."""

import http.client
import time
import urllib.request
from dataclasses import dataclass, field
from ipaddress import ip_address
from urllib.error import HTTPError
from urllib.parse import urlsplit

from touchstone.core import sanitize
from touchstone.core.errors import TouchstoneError, Transient
from touchstone.core.hub import URL_VARIABLE

_TIMEOUT_SECONDS = 20
_LARGEST_ANSWER = 1 << 28
_INTERNAL_ENDINGS = (".svc", ".svc.cluster.local", ".internal", ".localhost")


@dataclass(frozen=True)
class HubAddress:
    url: str
    token: str = field(repr=False)

    def post(self, path: str, body: str, *, pauses: tuple[float, ...] = ()) -> bytes:
        """Every request is safe to repeat. While the hub is unavailable, it is sent again after each of `pauses`."""
        for pause in pauses:
            try:
                return self._post(path, body)
            except Transient:
                time.sleep(pause)
        return self._post(path, body)

    def _post(self, path: str, body: str) -> bytes:
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        try:
            opener = self._opener()
            request = urllib.request.Request(self.url.rstrip("/") + path, body.encode(), headers)
            with opener.open(request, timeout=_TIMEOUT_SECONDS) as answer:
                content: bytes = answer.read(_LARGEST_ANSWER)
                if answer.length:
                    raise http.client.IncompleteRead(b"")
                return content
        except HTTPError as error:
            with error:
                raise refusal(self.url, error.code, error.read(300)) from None
        except (OSError, http.client.HTTPException) as error:
            cause = getattr(error, "reason", error)
            raise Transient("hub-unavailable", f"the hub at {self.url} does not answer ({cause})") from None
        except ValueError:
            raise TouchstoneError("hub-denied", f"{URL_VARIABLE} or its token is malformed; set them again") from None

    def _opener(self) -> urllib.request.OpenerDirector:
        """It follows no redirect, which would carry the token elsewhere, and takes a proxy only for a public hub."""
        parts, opener = urlsplit(self.url), urllib.request.OpenerDirector()
        is_internal = _is_internal(parts.hostname or "")
        if not parts.hostname or not (parts.scheme == "https" or (parts.scheme == "http" and is_internal)):
            message = f"{URL_VARIABLE} must start with https://, or with http:// on a private network"
            raise TouchstoneError("hub-denied", message)
        handlers = [
            urllib.request.ProxyHandler({} if is_internal else None),
            urllib.request.HTTPSHandler() if parts.scheme == "https" else urllib.request.HTTPHandler(),
            urllib.request.HTTPErrorProcessor(),
            urllib.request.HTTPDefaultErrorHandler(),
        ]
        for handler in handlers:
            opener.add_handler(handler)
        return opener


def refusal(place: str, status: int, body: bytes) -> TouchstoneError:
    said = f"the hub at {place} answered {status}: {sanitize.gist(body.decode(errors='replace'), 200)}"
    if status >= 500 or status in (408, 429):
        return Transient("hub-unavailable", said)
    return TouchstoneError("hub-denied" if status in (401, 403) else "hub-refused", said)


def _is_internal(host: str) -> bool:
    try:
        return not ip_address(host).is_global
    except ValueError:
        return "." not in host.rstrip(".") or host.rstrip(".").endswith(_INTERNAL_ENDINGS)
