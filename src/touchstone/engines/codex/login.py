"""Codex's login. A refresh token works only once, so each renewal is saved back into the user's file."""

import base64
import json
import time
from datetime import UTC, datetime

import httpx2

from touchstone.config.logins import login_file
from touchstone.core.errors import Transient
from touchstone.engines.broker.endpoint import Login, is_token, remember_tokens
from touchstone.engines.common.documents import Document, json_object, table
from touchstone.system.folders import locked, write_privately

# Codex's public OAuth client, which the login was issued to.
_CLIENT_ID = "app_EMoamEEZ73f0CkXaXp7hrann"
_TOKENS = ("access_token", "id_token", "refresh_token")
_MARGIN_SECONDS = 300
_RENEWAL_SECONDS = 60


class CodexLogin(Login):
    url = "https://chatgpt.com/backend-api/codex"
    renewal_url = "https://auth.openai.com/oauth/token"
    fix = 'run `codex login`, with cli_auth_credentials_store = "file" in its config.toml'

    def __init__(self) -> None:
        self._file = login_file("codex")
        self.source = str(self._file)
        self._last_used = ""

    def check(self) -> None:
        self._tokens()

    def headers(self, client: httpx2.Client) -> dict[str, str]:
        tokens = self._tokens()
        expiry = _claims(tokens["access_token"]).get("exp")
        if isinstance(expiry, int | float) and expiry < time.time() + _MARGIN_SECONDS:
            self._renew(client, tokens["access_token"])
            tokens = self._tokens()
        self._last_used, account = tokens["access_token"], tokens.get("account_id")
        chosen = {"chatgpt-account-id": str(account)} if is_token(account) else {}
        return {"authorization": f"Bearer {self._last_used}", **chosen}

    def recover(self, client: httpx2.Client) -> bool:
        self._renew(client, self._last_used)
        return True

    def _tokens(self) -> Document:
        tokens = table(self._read(self._file), "tokens")
        self._token(tokens.get("access_token"))
        return tokens

    def _renew(self, client: httpx2.Client, stale: str) -> None:
        """Replaces the `stale` token under a lock, unless another runner already has."""
        try:
            with locked(self._file.parent):
                if (old := self._tokens())["access_token"] == stale:
                    # Check that the folder can be written before using up the refresh token.
                    write_privately(probe := self._file.with_name(".touchstone-write-test"), b" " * 16_384)
                    probe.unlink()
                    self._save(old, self._exchange(client, old))
        except OSError as error:
            raise self.unusable(f"needs renewing, and cannot be written ({error.strerror})") from None

    def _exchange(self, client: httpx2.Client, old: Document) -> Document:
        spent = self._token(old.get("refresh_token"))
        request = {"client_id": _CLIENT_ID, "grant_type": "refresh_token", "refresh_token": spent}
        try:
            reply = client.post(self.renewal_url, json=request, timeout=_RENEWAL_SECONDS)
        except httpx2.HTTPError as error:
            raise self._unavailable(type(error).__name__) from None
        answer = json_object(reply.content)
        remember_tokens(answer)
        if reply.status_code in (400, 401, 403):
            raise self.unusable(f"holds a login that can no longer be renewed (HTTP {reply.status_code})")
        if not reply.is_success:
            raise self._unavailable(f"HTTP {reply.status_code}")
        new = {name: answer[name] for name in _TOKENS if answer.get(name) is not None}
        if "access_token" not in new or not all(_may_replace(old.get(name), new[name]) for name in new):
            raise self.unusable("was left as it is, since its renewal came back damaged or for another account")
        return new

    def _save(self, old: Document, new: Document) -> None:
        document = self._read(self._file)
        # The user may have signed in again meanwhile: Codex itself does not take the lock.
        if document.get("tokens") == old:
            renewed = datetime.fromtimestamp(time.time(), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
            document = {**document, "tokens": {**old, **new}, "last_refresh": renewed}
            write_privately(self._file, json.dumps(document, indent=2).encode())

    def _unavailable(self, cause: str) -> Transient:
        message = f"{self.renewal_url} did not renew the login in {self.source} ({cause})"
        return Transient("engine-unavailable", message, retry_after=60)


def _may_replace(old: object, new: object) -> bool:
    return is_token(new) and _owner(old) in ((None, None), _owner(new))


def _owner(token: object) -> tuple[object, object]:
    claims = _claims(token)
    return claims.get("sub"), table(claims, "https://api.openai.com/auth").get("chatgpt_account_id")


def _claims(token: object) -> Document:
    """The claims of a JWT, or nothing for any other token."""
    try:
        return json_object(base64.urlsafe_b64decode(str(token).split(".")[1] + "=="))
    except (IndexError, ValueError):
        return {}
