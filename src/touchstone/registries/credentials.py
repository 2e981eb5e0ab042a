"""Which requests get a registry's token, and how it is sent."""

import base64
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Self
from urllib.parse import unquote, urlsplit

from touchstone.config.registries import Login
from touchstone.core.credentials import spellings

_INDEX_FOLDERS = ("simple", "+simple")
# A shorter password may be a word that packages hold too.
_DISTINCTIVE = 16
# Azure Artifacts and GitLab link to files by the ids of their feeds and projects, and GitHub under a folder of its own.
_FILES_ELSEWHERE = (
    (r"(https://pkgs\.dev\.azure\.com/[^/]+)/.*_packaging/", "*/_packaging/*"),
    (r"(https://pkgs\.dev\.azure\.com/[^/]+)/_packaging/", "_packaging/*"),
    (r"(https?://.+/api/v4)/(?:groups/[^/]+/-/)?packages/npm", "projects/*/packages/npm"),
    (r"(https://npm\.pkg\.github\.com)/", "download"),
)


class Origin(NamedTuple):
    scheme: str
    host: str
    port: int

    @classmethod
    def of(cls, url: str) -> Self:
        """Raises ValueError for what is no web address."""
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ValueError("not a web address")
        return cls(parts.scheme, parts.hostname.encode("idna").decode(), parts.port or _usual_port(parts.scheme))

    @property
    def host_and_port(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def authority(self) -> str:
        return self.host_and_port.removesuffix(f":{_usual_port(self.scheme)}")

    def __str__(self) -> str:
        return f"{self.scheme}://{self.authority}"


def _usual_port(scheme: str) -> int:
    return 443 if scheme == "https" else 80


class Credential:
    """A login, and what its registry has answered to it."""

    def __init__(self, login: Login) -> None:
        self.url, self.variable = login.url, login.variable
        self.origin = Origin.of(login.url)
        self.accepted = False
        self.refusals: set[int] = set()
        self._prefixes = list(_prefixes(login.url))
        # With no user name, registries differ: npm's take a bearer token, Python's a password, and Cargo's the token.
        self.headers = (
            [basic(login.username, login.token)]
            if login.username is not None
            else [f"Bearer {login.token}", basic("__token__", login.token), login.token]
        )
        secret = login.token or login.username or ""
        forms = {header.removeprefix("Basic ") for header in self.headers if header.startswith("Basic ")}
        forms |= spellings(secret) if len(secret) >= _DISTINCTIVE else set()
        self._forms = sorted((form.encode() for form in forms), key=len, reverse=True)
        self._in_address = f":{secret}@".encode()

    def depth_of(self, origin: Origin, target: str) -> int:
        """The number of folders by which it covers this request, counting the host. 0 if it does not."""
        path = target.partition("?")[0]
        if origin != self.origin or "#" in target or _may_leave_its_folder(path):
            return 0
        folders = [unquote(part) for part in path.split("/")[1:]]
        covering = (
            prefix
            for prefix in self._prefixes
            if len(folders) >= len(prefix)
            and all(ours in ("*", its) for ours, its in zip(prefix, folders, strict=False))
        )
        return max((len(prefix) + 1 for prefix in covering), default=0)

    def masked(self, data: bytes) -> bytes:
        """With the credential overwritten, for a registry that repeats it in its links. The length is the same."""
        for form in self._forms:
            data = data.replace(form, b"x" * len(form))
        return data.replace(self._in_address, b":" + b"x" * (len(self._in_address) - 2) + b"@")

    def masked_stream(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        held, overlap = b"", max(map(len, (*self._forms, self._in_address)))
        for chunk in chunks:
            data = self.masked(held + chunk)
            held = data[-overlap:]
            yield data[:-overlap]
        yield held


def basic(username: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{username}:{password}".encode()).decode()


def is_read(method: str, target: str) -> bool:
    """git fetches with a POST."""
    return method in ("GET", "HEAD") or (method == "POST" and "?" not in target and target.endswith("/git-upload-pack"))


def _prefixes(url: str) -> Iterator[list[str]]:
    own = _folders(url)
    # A Python index keeps its files beside its pages.
    yield own[:-1] if own and own[-1] in _INDEX_FOLDERS else own
    for pattern, files in _FILES_ELSEWHERE:
        if found := re.match(pattern, url):
            yield _folders(f"{found[1]}/{files}")


def _folders(url: str) -> list[str]:
    return [unquote(part) for part in urlsplit(url).path.split("/") if part]


def _may_leave_its_folder(path: str) -> bool:
    """Whether some server could read a `..` in it. Some decode twice, split at a backslash or drop what follows `;`."""
    decoded = unquote(unquote(unquote(path)))
    return "%25" in decoded or bool(re.search(r"[/\\]\s*\.\.[\s.]*(?:[/\\;?#\0]|$)", decoded))
