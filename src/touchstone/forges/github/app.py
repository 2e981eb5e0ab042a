"""Signing in as a GitHub App: its private key, and the short-lived tokens that it gets for one repository."""

import base64
import json
import os
import re
import textwrap
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa
from pydantic import AwareDatetime, BaseModel, Field

from touchstone.core.catalog import APP_ID_VARIABLE, APP_KEY_VARIABLE
from touchstone.core.errors import TouchstoneError
from touchstone.forges.common.api import Api
from touchstone.ports.forge import Refused
from touchstone.system import secrets

_WRITES = {"contents": "Contents", "pull_requests": "Pull requests"}
_CHECK_SOURCES = ("actions", "checks", "statuses")
PERMISSIONS = dict.fromkeys((*_WRITES, "issues"), "write") | dict.fromkeys(("metadata", *_CHECK_SOURCES), "read")
_RENEWAL_MARGIN_SECONDS = 600
_KEY_FIX = (
    f"check that {APP_KEY_VARIABLE} is a current key of the App in {APP_ID_VARIABLE}, "
    "and that this machine's clock is right"
)
_PEM = re.compile(r"-----BEGIN [A-Z ]+-----(.*?)-----END ", re.DOTALL)
_PEM_WIDTH = 64
# GitHub allows ten minutes by its own clock, which may differ from ours.
_SECONDS_BEFORE, _SECONDS_AFTER = 60, 480


@dataclass(frozen=True)
class AppKey:
    app_id: str
    key: rsa.RSAPrivateKey = field(repr=False)

    def jwt(self) -> str:
        now = int(time.time())
        claims = {"iss": self.app_id, "iat": now - _SECONDS_BEFORE, "exp": now + _SECONDS_AFTER}
        parts = [_encode(json.dumps(part).encode()) for part in ({"alg": "RS256", "typ": "JWT"}, claims)]
        signature = self.key.sign(".".join(parts).encode(), padding.PKCS1v15(), hashes.SHA256())
        return secrets.remember(".".join([*parts, _encode(signature)]))


class Installation(BaseModel):
    id: int
    app_slug: str
    html_url: str
    permissions: dict[str, str]
    suspended_at: str | None = None


class Token(BaseModel):
    token: str = Field(pattern=r"^[!-~]+$", repr=False)
    expires_at: AwareDatetime


class App:
    """Gets tokens through `api`, which signs with the App's key. Thread-safe, as another thread renews the lease."""

    def __init__(self, app_id: str, slug: str, api: Api) -> None:
        self._slug, self.id = slug, app_id
        install = f"install the App {app_id} on {slug}, or correct forge.slug"
        fixes = {401: _KEY_FIX, 403: f"check that the App {app_id} is not suspended", 404: install}
        self._api = replace(api, fixes=fixes)
        self._token: Token | None = None
        self._minting = threading.Lock()
        self._writes = _WRITES

    @property
    def login(self) -> str:
        return f"{self._installed[0].app_slug}[bot]"

    @property
    def may_write_issues(self) -> bool:
        return self._installed[0].permissions.get("issues") == "write"

    def token(self) -> str:
        with self._minting:
            # The wall clock, as a monotonic one stands still while the machine sleeps.
            if not self._token or self._token.expires_at.timestamp() < time.time() + _RENEWAL_MARGIN_SECONDS:
                try:
                    self._token = self._mint()
                except Refused as refusal:
                    # A caller would take a 404 for the answer to its own request.
                    raise TouchstoneError(refusal.code, str(refusal)) from None
            return self._token.token

    def include_issues(self) -> None:
        """Adds write access to Issues to later tokens. Only issues and creating a label need it."""
        if "issues" not in self._writes:
            writes = _WRITES | {"issues": "Issues"}
            _check(self._installed[0], writes)
            self._writes = writes
            self.forget_token()

    def forget_token(self) -> None:
        with self._minting:
            self._token = None

    @cached_property
    def _installed(self) -> tuple[Installation, Mapping[str, object]]:
        """The installation, and the fields that narrow a token to this repository."""
        installation, path = self._api.locate(Installation, f"/repos/{self._slug}/installation")
        _check(installation, _WRITES)
        # A renamed repository redirects to its new name or its id, and its old name narrows nothing.
        *_, before, name, _ = path.split("/")
        by_id = before == "repositories" and not path.endswith(f"/repos/{before}/{name}/installation")
        return installation, {"repository_ids": [int(name)]} if by_id else {"repositories": [name]}

    def _mint(self) -> Token:
        installation, repository = self._installed
        reads = [name for name in _CHECK_SOURCES if name in installation.permissions]
        permissions = dict.fromkeys(self._writes, "write") | dict.fromkeys(("metadata", *reads), "read")
        return mint_token(self._api, installation, {**repository, "permissions": permissions})


def mint_token(app: Api, installation: Installation, scope: Mapping[str, object]) -> Token:
    token = app.post(Token, f"/app/installations/{installation.id}/access_tokens", scope, repeatable=True)[0]
    secrets.remember(token.token)
    return token


def _check(installation: Installation, writes: Mapping[str, str]) -> None:
    app, page = (secrets.safe_to_show(text) for text in (installation.app_slug, installation.html_url))
    if installation.suspended_at:
        raise TouchstoneError("forge-denied", f"the App {app} is suspended; unsuspend it at {page}")
    if lacking := [title for name, title in writes.items() if installation.permissions.get(name) != "write"]:
        message = (
            f"the App {app} lacks write access to {' and '.join(lacking)}; "
            f"grant it in the App's settings, then accept the change at {page}"
        )
        raise TouchstoneError("forge-denied", message)


def find_app_key() -> AppKey | None:
    """None when neither variable is set."""
    app_id = os.environ.get(APP_ID_VARIABLE, "").strip("'\" \t\r\n")
    pasted = secrets.read_secret(APP_KEY_VARIABLE)
    if not (app_id or pasted):
        return None
    if not (app_id and pasted):
        given, absent = (APP_ID_VARIABLE, APP_KEY_VARIABLE) if app_id else (APP_KEY_VARIABLE, APP_ID_VARIABLE)
        message = f"{given} is set and {absent} is not; set both for a GitHub App, or neither for a token"
        raise TouchstoneError("forge-app-incomplete", message)
    if not re.fullmatch(r"[0-9]{1,20}|Iv[\w.]{1,40}", app_id, re.ASCII):
        message = f"{APP_ID_VARIABLE} must be the App ID or the Client ID from the App's settings page"
        raise TouchstoneError("forge-app-malformed", message)
    return AppKey(app_id, private_key(pasted))


def private_key(pasted: str) -> rsa.RSAPrivateKey:
    """Accepts a PEM as people paste it: whole, with escaped or lost line breaks, or in base64."""
    try:
        body = _body(pasted)
        key = serialization.load_der_private_key(base64.b64decode(body, validate=True), password=None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, rsa.RSAPrivateKey):
        message = (
            f"{APP_KEY_VARIABLE} is not a whole RSA private key without a passphrase; set it to the contents "
            "of the App's .pem file, or in an env file to the output of `base64 < FILE.pem | tr -d '\\n'`"
        )
        raise TouchstoneError("forge-app-malformed", message)
    for line in textwrap.wrap(body, _PEM_WIDTH):
        secrets.remember(line)
    return key


def _body(pasted: str) -> str:
    """The base64 between the PEM's first and last lines."""
    text = re.sub(r"\\+[rn]", "\n", pasted)
    found = _PEM.search(text) or _PEM.search(base64.b64decode(text).decode())
    return "".join(found[1].split()) if found else ""


def _encode(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")
