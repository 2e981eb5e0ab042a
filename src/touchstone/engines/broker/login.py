"""A subscription's login. The broker signs requests with it, so the agent never holds it."""

from abc import ABC, abstractmethod
from pathlib import Path

import httpx2

from touchstone.core.errors import TouchstoneError
from touchstone.engines.common.documents import Document, json_object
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


def is_token(value: object) -> bool:
    return isinstance(value, str) and bool(value) and all("!" <= character <= "~" for character in value)


def remember_tokens(document: Document) -> None:
    for key, value in document.items():
        if isinstance(value, dict):
            remember_tokens(value)
        elif isinstance(value, str) and key.lower().endswith(("token", "key", "secret")):
            secrets.remember(value)
