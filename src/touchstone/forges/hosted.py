"""What the GitHub and Gitea adapters have in common."""

import base64
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from datetime import datetime
from functools import cached_property
from urllib.parse import urlsplit

from pydantic import AwareDatetime, BaseModel

from touchstone.core import inert
from touchstone.core.errors import TouchstoneError, Transient
from touchstone.forges.api import Api, Refused
from touchstone.forges.base import MOST_DETAIL, Check, CheckState, PullRequest
from touchstone.system import http, secrets
from touchstone.system.git import Remote

LABEL_COLOUR = "c5def5"
WRITING = ("owner", "admin", "write")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_WORST_FIRST: tuple[CheckState, ...] = ("failure", "pending", "success")
_STATES: dict[str, CheckState] = {
    "pending": "pending",
    "success": "success",
    "neutral": "success",
    "skipped": "success",
}


class Account(BaseModel):
    login: str


class Comment(BaseModel):
    id: int


class Label(BaseModel):
    name: str


class Repository(BaseModel):
    id: int
    full_name: str


class Permission(BaseModel):
    permission: str


class Protection(BaseModel):
    protected: bool


class _Opened(BaseModel):
    created_at: AwareDatetime


class HostedKeeper(ABC):
    @abstractmethod
    def pull_request(self, number: int) -> PullRequest: ...

    def opened_at(self, number: int) -> datetime:
        return self._api.get(_Opened, f"/pulls/{number}").created_at

    def head_ref(self, pull: PullRequest) -> str:
        return f"refs/pull/{pull.number}/head"

    def merge(self, number: int, head: str, strategy: str) -> None:
        # A server takes an empty head for leave to merge any.
        if not head:
            raise TouchstoneError("merge-refused", f"no commit was named for pull request {number}")
        try:
            self._send_merge(number, head, strategy)
        except Refused as refusal:
            raise TouchstoneError("merge-refused", str(refusal)) from None
        except Transient as error:
            # Perhaps only the answer was lost.
            pull = self.pull_request(number) if error.code == "forge-unavailable" else None
            if pull is None or (pull.state, pull.head) != ("merged", head):
                raise

    @abstractmethod
    def _send_merge(self, number: int, head: str, strategy: str) -> None: ...

    @cached_property
    @abstractmethod
    def _api(self) -> Api: ...

    @cached_property
    @abstractmethod
    def _login(self) -> str: ...


def check(name: str, state: CheckState, detail: str | None) -> Check:
    return Check(name, state, inert.shorten(readable(detail or ""), MOST_DETAIL) if state == "failure" else "")


def readable(output: str) -> str:
    return secrets.safe_to_show(_COLOUR.sub("", output))


def state_named(word: str) -> CheckState:
    """An ending that we do not know is not a success."""
    return _STATES.get(word, "failure")


def worst(states: Iterable[CheckState]) -> CheckState:
    found = set(states)
    return next((state for state in _WORST_FIRST if state in found), "missing")


def required(value: str | None, key: str, provider: str) -> str:
    if value is None:
        raise TouchstoneError("forge-unnamed", f'set forge.{key}, which the provider "{provider}" needs')
    return value


def host_of(url: str) -> str:
    return urlsplit(url).netloc.lower()


def git_remote(url: str, slug: str, token: str) -> Remote:
    basic = secrets.remember(base64.b64encode(f"x-access-token:{token}".encode()).decode())
    return Remote(f"{url}/{slug}.git", f"Basic {basic}")


def check_can_push(remote: Remote, fix: str) -> None:
    """Asks what a push asks first. The API tells only the account's rights, and a token may have fewer."""
    server = http.Server(lambda: {"Authorization": remote.authorization or ""})
    try:
        status = server.send("GET", f"{remote.url}/info/refs", {"service": "git-receive-pack"}).status_code
    except http.Unreachable as error:
        raise Transient("forge-unavailable", f"cannot reach {remote.url}: {error}") from error
    if status in (401, 403, 404):
        message = f"{remote.url} would refuse a push ({status}); {fix}, and the repository must not be archived"
        raise TouchstoneError("forge-denied", message)
    if status != 200:
        raise Transient("forge-unavailable", f"{remote.url} answered {status} when asked about a push")


def create_once(find: Callable[[], PullRequest | None], create: Callable[[], PullRequest]) -> PullRequest:
    """Looks again after a failure: the answer may have been lost, or another runner may have been first."""
    if existing := find():
        return existing
    try:
        return create()
    except TouchstoneError as error:
        if error.code in ("forge-unavailable", "forge-rejected") and (created := find()):
            return created
        raise
