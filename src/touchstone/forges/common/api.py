"""A client for a forge's JSON API: paging, retries, rate limits, and errors that say what to fix."""

import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TypeVar
from urllib.parse import urlsplit

from pydantic import AliasChoices, BaseModel, Field

from touchstone.core import sanitize
from touchstone.core.errors import TouchstoneError, Transient
from touchstone.core.slots import LONGEST_HOLD
from touchstone.forges.common.cache import AnswerCache
from touchstone.forges.common.pacing import pace_for
from touchstone.ports.forge import Refused
from touchstone.system import http, secrets

Shape = TypeVar("Shape", bound=BaseModel)
_RETRY_PAUSES = (0.5, 1.0, 2.0)
_LONGEST_RETRY_SECONDS = 65
_MOST_LIMITED_TRIES = 4
_MOST_NUMBERED_PAGES = 200
# Long enough for an hourly rate limit to reset.
_LONGEST_PACED_RETRY_SECONDS, _MOST_PACED_TRIES = 3700, 6
_UNSTATED_WAIT_SECONDS = 60
_LIMITED = re.compile(r"rate limit|abuse detection|submitted too quickly", re.IGNORECASE)


@contextmanager
def ignore_refusal(*statuses: int) -> Iterator[None]:
    """Like `contextlib.suppress`, for a refusal with one of these HTTP statuses."""
    try:
        yield
    except Refused as refusal:
        if refusal.status not in statuses:
            raise


def token_fixes(name: str, needs: str) -> dict[int, str]:
    """The advice to give for each status with which a server refuses the token called `name`."""
    return {
        401: f"{name} is wrong or has expired; replace it",
        403: f"{name} needs {needs}",
        404: f"check forge.slug and forge.url, and that {name} may see the repository",
    }


@dataclass(frozen=True)
class Api:
    """Sends requests to paths under `root`. `fixes` holds the advice to give for a 401, a 403 and a 404."""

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
        raise _not_a_forge(response)

    def find(self, shape: type[Shape], path: str, **query: str) -> Shape | None:
        with ignore_refusal(404):
            return self.get(shape, path, **query)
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
        """Like `each`, but empty if the plan, the server's version or the token does not allow the request."""
        with ignore_refusal(403, 404):
            if paged:
                return list(self.each(shape, path, under=under, **filters))
            return self._parse(shape, self._request("GET", path, filters), under)
        return []

    def post(self, shape: type[Shape], path: str, body: object, *, repeatable: bool = False) -> list[Shape]:
        """Returns the items in the response. Retries after a failure only if the request is `repeatable`."""
        return self._parse(shape, self._request("POST", path, {}, body, repeatable))

    def patch(self, path: str, body: object) -> None:
        self._request("PATCH", path, {}, body)

    def put(self, path: str, body: object) -> None:
        self._request("PUT", path, {}, body)

    def send_once(self, method: str, path: str, body: object) -> None:
        self._request(method, path, {}, body, repeatable=False)

    def delete(self, path: str) -> None:
        """Succeeds if the item is gone already."""
        with ignore_refusal(404):
            self._request("DELETE", path, {})

    def _request(
        self, method: str, path: str, query: Mapping[str, str | int], body: object = None, repeatable: bool = True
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
        """Waits out rate limits. A rate-limited request had no effect, so even a POST may be sent again."""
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
            wait = _limit_wait(response, waited)
            if wait is None:
                return _checked(response, self.fixes)
            waited += wait
            if waited > (_LONGEST_PACED_RETRY_SECONDS if pace else _LONGEST_RETRY_SECONDS) or not tries_left:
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
            raise _not_a_forge(response) from None


def _checked(response: http.Response, fixes: Mapping[int, str]) -> http.Response:
    if response.is_success:
        return response
    status = response.status_code
    cause = f"{_place(response)} answered {status} ({_explanation(response)})"
    if status >= 500 or status == 408:
        raise Transient("forge-unavailable", cause, retry_after=_stated_wait(response) or 0)
    if status in fixes:
        raise Refused("forge-denied", f"{cause}; {fixes[status]}", status)
    if response.is_redirect:
        cause += "; set forge.url to the address that the server calls its own"
    raise Refused("forge-rejected", cause, status)


class _Detail(BaseModel):
    message: str = ""
    field: str = ""
    code: str = ""


class _ErrorBody(BaseModel):
    """GitLab's `message` can also be a list of faults, or the faults of each field."""

    message: str | list[str] | dict[str, list[str] | str] = Field(
        default="", validation_alias=AliasChoices("message", "error_description", "error")
    )
    errors: list[_Detail | str] | None = None


def _explanation(response: http.Response) -> str:
    if response.is_redirect:
        said = f"moved to {response.headers.get('location')}"
    else:
        try:
            body = _ErrorBody.model_validate_json(response.content)
        except ValueError:
            body = _ErrorBody()
        details = (
            error if isinstance(error, str) else error.message or f"{error.field} {error.code}"
            for error in body.errors or ()
        )
        said = ": ".join(filter(None, (_words(body.message), *details))) or response.reason_phrase
    return sanitize.shorten(" ".join(secrets.safe_to_show(said).split()), 400)


def _words(message: str | list[str] | dict[str, list[str] | str]) -> str:
    if isinstance(message, dict):
        return "; ".join(f"{field} {_words(faults)}" for field, faults in message.items())
    return message if isinstance(message, str) else ", ".join(message)


def _limit_wait(response: http.Response, waited: float) -> float | None:
    """How long a rate limit lasts, longer each time if it does not say; None when the answer is not one."""
    status, stated = response.status_code, _stated_wait(response)
    if status not in (403, 422, 429):
        return None
    if status == 429 or (status == 403 and stated is not None) or _LIMITED.search(_explanation(response)):
        return _UNSTATED_WAIT_SECONDS + waited if stated is None else max(stated, 1)
    return None


def _stated_wait(response: http.Response) -> float | None:
    """A wrong clock or header on the server must not stop work for long."""
    stated = http.retry_after(response)
    return None if stated is None else min(stated, LONGEST_HOLD.total_seconds())


def _not_a_forge(response: http.Response) -> TouchstoneError:
    message = f"{_place(response)} did not answer as a forge does; check forge.url and forge.provider"
    return TouchstoneError("forge-rejected", message)


def _place(response: http.Response) -> str:
    return f"{response.request.method} {response.url.copy_with(query=None)}"
