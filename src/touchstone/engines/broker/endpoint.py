"""Works out where an engine's requests go, and the API key or subscription login that signs them."""

import pkgutil
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path

import httpx2
from pydantic import TypeAdapter

from touchstone.config.schema import EngineSettings
from touchstone.config.values import EndpointUrl, is_loopback
from touchstone.core import container
from touchstone.core.catalog import LoginSpec
from touchstone.core.errors import TouchstoneError
from touchstone.engines.broker.apis import Api, api_for, setting
from touchstone.engines.common.documents import Document, json_object
from touchstone.system import secrets
from touchstone.system.secrets import read_secret

# A model may think for minutes before its next byte.
_SILENCE_SECONDS = 600
_TIMEOUT = httpx2.Timeout(_SILENCE_SECONDS, connect=10)
# A CPU may take longer than that to read a prompt. The engine's own time limit still ends the call.
_LOCAL_TIMEOUT = httpx2.Timeout(_SILENCE_SECONDS, connect=10, read=None)


class Login(ABC):
    """A subscription's login. Its file is read for each request, as the user's own CLI may renew it at any time."""

    url: str
    source: str
    fix: str

    @abstractmethod
    def check(self) -> None:
        """Raises if the login cannot be used. Makes no request."""

    @abstractmethod
    def headers(self, client: httpx2.Client) -> dict[str, str]: ...

    def recover(self, client: httpx2.Client) -> bool:
        """Tries to renew the login after a 401. True if there is a new token to try."""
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


@dataclass(frozen=True)
class Endpoint:
    """A model API's address and credential: a `key` or a `login`, read from the variable or file `source`.

    A local server has neither, and no `source`.
    """

    api: Api
    url: str
    source: str
    key: str = field(default="", repr=False)
    login: Login | None = None

    @property
    def is_local(self) -> bool:
        return not self.source

    def credentials(self, client: httpx2.Client) -> dict[str, str]:
        if self.is_local:
            return {}
        return self.login.headers(client) if self.login else self.api.credentials(self.key)

    def client(self) -> httpx2.Client:
        try:
            # An explicit transport turns proxies off. Over plain http, a proxy would see the key and the code.
            is_direct = self.is_local or is_loopback(httpx2.URL(self.url).host)
            transport = httpx2.HTTPTransport() if is_direct else None
            timeout = _LOCAL_TIMEOUT if self.is_local else _TIMEOUT
            return httpx2.Client(transport=transport, timeout=timeout, follow_redirects=False)
        except (OSError, ValueError, ImportError, httpx2.InvalidURL) as error:
            message = f"cannot connect to {self.url}: check SSL_CERT_FILE and the proxy variables ({error})"
            raise TouchstoneError("engine-failed", message) from None


def find_endpoint(settings: EngineSettings) -> Endpoint:
    spec = settings.spec
    assert spec.api
    api = api_for(spec.api)
    if settings.local_url:
        return Endpoint(api, _root(api, _local(settings.local_url)), source="")
    if spec.login and settings.auth == "subscription":
        login = _login(spec.login)
        return Endpoint(api, login.url, login.source, login=login)
    variable = settings.key_variable
    assert variable
    # The vendor's URL variable applies only to the vendor's key, never to one named by `api_key_env`.
    on_vendor_key = variable == api.spec.key_variable
    ambient = setting(api.spec.url_variable) if on_vendor_key else ""
    source = "the engine's base_url" if settings.base_url else api.spec.url_variable
    url = _checked(settings.base_url or ambient or api.spec.vendor_url, source)
    key = _key(variable, settings.name, has_login=on_vendor_key and spec.login is not None)
    return Endpoint(api, _root(api, url), variable, key)


def _root(api: Api, url: httpx2.URL) -> str:
    return str(url.copy_with(path=api.root(url.path.rstrip("/"))))


def _local(text: str) -> httpx2.URL:
    try:
        return httpx2.URL(text)
    except httpx2.InvalidURL as error:
        message = f"the engine's local_url is not a web address ({error}); correct it"
        raise TouchstoneError("engine-endpoint-invalid", message) from None


def _login(spec: LoginSpec) -> Login:
    if container.in_container():
        message = 'auth = "subscription" works only on a host; in a container, remove it and use an API key'
        raise TouchstoneError("engine-login-unusable", message)
    login: Login = pkgutil.resolve_name(spec.factory)()
    login.check()
    return login


def _key(variable: str, engine: str, *, has_login: bool) -> str:
    key = read_secret(variable)
    if key is None:
        message = f"{variable} is not set; put the {engine} engine's API key in it"
        if has_login and not container.in_container():
            message += f', or set the engine\'s auth = "subscription" to use the login of your {engine} CLI'
        raise TouchstoneError("engine-key-missing", message)
    if not (key.isascii() and key.isprintable()):
        message = f"{variable} holds a line break or a character that no API key has; paste the key again"
        raise TouchstoneError("engine-key-missing", message)
    return key


def _checked(text: str, source: str) -> httpx2.URL:
    try:
        return httpx2.URL(TypeAdapter(EndpointUrl).validate_python(text))
    except (ValueError, httpx2.InvalidURL):
        message = f"{source} must be an https URL (http only on loopback) with no user, query or fragment"
        raise TouchstoneError("engine-endpoint-invalid", message) from None
