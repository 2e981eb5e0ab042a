"""A forge's JSON API: paging, retries, and waiting out rate limits."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TypeVar
from urllib.parse import urlsplit

from pydantic import BaseModel

from touchstone.core.errors import TouchstoneError, Transient
from touchstone.forges.common.cache import AnswerCache
from touchstone.forges.common.pacing import pace_for
from touchstone.forges.common.refusals import Refused, checked, limit_wait, not_a_forge
from touchstone.system import http

Shape = TypeVar("Shape", bound=BaseModel)

_RETRY_PAUSES = (0.5, 1.0, 2.0)
_PATIENCE_SECONDS = 65
_MOST_LIMITED_TRIES = 4
_MOST_NUMBERED_PAGES = 200
# Enough for an hourly limit to lift.
_PACED_PATIENCE_SECONDS, _MOST_PACED_TRIES = 3700, 6


@dataclass(frozen=True)
class Api:
    """A path is joined to `root`. `fixes` says what to do about a 401, a 403 and a 404."""

    server: http.Server
    root: str
    page_size: Mapping[str, int]
    fixes: Mapping[int, str]
    cache: AnswerCache | None = None

    def with_fix(self, status: int, fix: str) -> "Api":
        return replace(self, fixes={**self.fixes, status: fix})

    def get(self, shape: type[Shape], path: str, **query: str) -> Shape:
        return self.locate(shape, path, **query)[0]

    def locate(self, shape: type[Shape], path: str, **query: str) -> tuple[Shape, str]:
        """The item, and the path that it came from after any redirects."""
        response = self._request("GET", path, query)
        if items := self._parse(shape, response):
            return items[0], response.url.path
        raise not_a_forge(response)

    def find(self, shape: type[Shape], path: str, **query: str) -> Shape | None:
        try:
            return self.get(shape, path, **query)
        except Refused as refusal:
            if refusal.status != 404:
                raise
            return None

    def each(self, shape: type[Shape], path: str, *, under: str | None = None, **filters: str) -> Iterator[Shape]:
        """Every item of a list, fetched page by page. `under` is its key, where an object wraps it."""
        query: Mapping[str, str | int] | None = {**self.page_size, **filters}
        while query is not None:
            response = self._request("GET", path, query)
            items = self._parse(shape, response, under)
            yield from items
            query = http.next_query(response) if items else None

    def numbered(self, shape: type[Shape], path: str) -> Iterator[Shape]:
        """Every item of a list that has no link to its next page."""
        for page in range(1, _MOST_NUMBERED_PAGES + 1):
            items = self._parse(shape, self._request("GET", path, {**self.page_size, "page": page}))
            if not items:
                return
            yield from items
        raise TouchstoneError("forge-rejected", f"{self.root}{path} has more than {_MOST_NUMBERED_PAGES} pages")

    def each_if_offered(
        self, shape: type[Shape], path: str, *, paged: bool = True, under: str | None = None, **filters: str
    ) -> list[Shape]:
        """Nothing where the plan, the server's version or the token rules it out. Unless `paged`, one answer."""
        try:
            if paged:
                return list(self.each(shape, path, under=under, **filters))
            return self._parse(shape, self._request("GET", path, filters), under)
        except Refused as refusal:
            if refusal.status not in (403, 404):
                raise
            return []

    def post(self, shape: type[Shape], path: str, body: object, *, repeatable: bool = False) -> list[Shape]:
        """The item or items answered. Unless `repeatable`, what may have arrived is never sent again."""
        return self._parse(shape, self._request("POST", path, {}, body, repeatable))

    def patch(self, path: str, body: object) -> None:
        self._request("PATCH", path, {}, body)

    def put(self, path: str, body: object) -> None:
        self._request("PUT", path, {}, body)

    def send_once(self, method: str, path: str, body: object) -> None:
        self._request(method, path, {}, body, repeatable=False)

    def delete(self, path: str) -> None:
        """What is gone already is no failure."""
        try:
            self._request("DELETE", path, {})
        except Refused as refusal:
            if refusal.status != 404:
                raise

    def _request(
        self,
        method: str,
        path: str,
        query: Mapping[str, str | int],
        body: object = None,
        repeatable: bool = True,
    ) -> http.Response:
        for pause in _RETRY_PAUSES if repeatable else ():
            try:
                return self._within_limits(method, self.root + path, query, body)
            except Transient as error:
                if error.code != "forge-unavailable" or error.retry_after:
                    raise
            time.sleep(pause)
        return self._within_limits(method, self.root + path, query, body)

    def _within_limits(self, method: str, url: str, query: Mapping[str, str | int], body: object) -> http.Response:
        """A limited request had no effect, so even a create may be sent again."""
        pace, waited = pace_for(urlsplit(url).netloc), 0.0
        if pace and pace.gave_up:
            raise pace.gave_up
        tries = _MOST_PACED_TRIES if pace else _MOST_LIMITED_TRIES
        for tries_left in reversed(range(tries)):
            if pace and method != "GET":
                pace.before_write()
            try:
                if self.cache and method == "GET":
                    response = self.cache.get(self.server, url, query)
                else:
                    response = self.server.send(method, url, query, body)
            except http.Unreachable as error:
                raise Transient("forge-unavailable", f"cannot reach {url}: {error}") from error
            wait = limit_wait(response, waited)
            if wait is None:
                return checked(response, self.fixes)
            waited += wait
            if waited > (_PACED_PATIENCE_SECONDS if pace else _PATIENCE_SECONDS) or not tries_left:
                break
            (pace.wait_out if pace else time.sleep)(wait)
        message = f"{response.url.host} is limiting our requests; try again in {wait:.0f} seconds"
        limit = Transient("forge-rate-limited", message, retry_after=wait or 0)
        if pace:
            pace.gave_up = limit
        raise limit

    def _parse(self, shape: type[Shape], response: http.Response, under: str | None = None) -> list[Shape]:
        try:
            data = response.json()[under] if under else response.json()
            items = data if isinstance(data, list) else [data]
            return [shape.model_validate(item) for item in items if item is not None]
        except (ValueError, KeyError, TypeError):
            raise not_a_forge(response) from None
