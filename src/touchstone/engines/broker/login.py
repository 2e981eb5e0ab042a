"""A subscription's login. The broker signs requests with it, so the agent never holds it."""

import time
from abc import ABC, abstractmethod
from pathlib import Path

import httpx2

from touchstone.config.logins import CLAUDE_LOGIN_VARIABLE, login_file
from touchstone.core.errors import TouchstoneError
from touchstone.engines.broker.apis import Anthropic
from touchstone.engines.common.documents import Document, json_object, table
from touchstone.system import secrets


class Login(ABC):
    """A file is read again for each request, as its owner's own CLI may renew it at any time."""

    url: str
    source: str
    fix: str

    @abstractmethod
    def check(self) -> None:
        """Raise if it cannot be used. Nothing is sent."""

    @abstractmethod
    def headers(self, client: httpx2.Client) -> dict[str, str]: ...

    def recover(self, client: httpx2.Client) -> bool:
        """After a 401: whether there is now another token to try."""
        return False

    def unusable(self, cause: str) -> TouchstoneError:
        return TouchstoneError("engine-login-unusable", f"{self.source} {cause}; {self.fix}")

    def _read(self, file: Path) -> Document:
        try:
            document = json_object(file.read_bytes())
        except OSError as error:
            raise self.unusable(f"cannot be read ({error.strerror})") from None
        remember_tokens(document)
        return document

    def _token(self, value: object) -> str:
        if not is_token(value):
            raise self.unusable("holds no login of a subscription")
        return str(value)


class ClaudeLogin(Login):
    url = f"{Anthropic.vendor_url}/v1"
    fix = f"run `claude setup-token`, and put the token that it prints in {CLAUDE_LOGIN_VARIABLE}"

    def __init__(self) -> None:
        self._given = secrets.read_secret(CLAUDE_LOGIN_VARIABLE)
        self._file = login_file("claude")
        self.source = CLAUDE_LOGIN_VARIABLE if self._given else str(self._file)

    def check(self) -> None:
        self._access_token()

    def headers(self, client: httpx2.Client) -> dict[str, str]:
        return {"authorization": f"Bearer {self._access_token()}"}

    def _access_token(self) -> str:
        if self._given:
            return self._token(self._given)
        login = table(self._read(self._file), "claudeAiOauth")
        milliseconds = login.get("expiresAt")
        if isinstance(milliseconds, int | float) and milliseconds < time.time() * 1000:
            raise self.unusable("holds an expired login, which only using Claude Code yourself renews")
        return self._token(login.get("accessToken"))


def is_token(value: object) -> bool:
    return isinstance(value, str) and bool(value) and all("!" <= character <= "~" for character in value)


def remember_tokens(document: Document) -> None:
    for key, value in document.items():
        if isinstance(value, dict):
            remember_tokens(value)
        elif isinstance(value, str) and key.lower().endswith(("token", "key", "secret")):
            secrets.remember(value)
