"""A GitHub App's installation tokens: for one repository, minted when they are needed."""

import threading
import time
from collections.abc import Mapping
from functools import cached_property

from pydantic import AwareDatetime, BaseModel, Field

from touchstone.core.catalog import APP_ID_VARIABLE, APP_KEY_VARIABLE
from touchstone.core.errors import TouchstoneError
from touchstone.forges.common.api import Api
from touchstone.forges.common.refusals import Refused
from touchstone.forges.github.app_key import AppKey
from touchstone.forges.github.site import rest_api
from touchstone.system import secrets

_WRITES = {"contents": "Contents", "pull_requests": "Pull requests"}
_CHECK_SOURCES = ("actions", "checks", "statuses")
PERMISSIONS = dict.fromkeys(_WRITES, "write") | dict.fromkeys(("metadata", *_CHECK_SOURCES), "read")
_RENEWAL_MARGIN_SECONDS = 600
_KEY_FIX = (
    f"check that {APP_KEY_VARIABLE} is a current key of the App in {APP_ID_VARIABLE}, "
    "and that this machine's clock is right"
)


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
    """Safe to share between threads: the lease is renewed in one of its own."""

    def __init__(self, key: AppKey, root: str, slug: str) -> None:
        self._slug, self.id = slug, key.app_id
        install = f"install the App {key.app_id} on {slug}, or correct forge.slug"
        fixes = {401: _KEY_FIX, 403: f"check that the App {key.app_id} is not suspended", 404: install}
        self._api = rest_api(root, key.jwt, fixes)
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
        """Only working from issues and making a label ask, so no other token has the permission."""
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
