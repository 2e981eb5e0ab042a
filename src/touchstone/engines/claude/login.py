"""Claude Code's login: a token in a variable, or else the CLI's own file. Touchstone never renews it."""

import time

import httpx2

from touchstone.config.logins import login_file
from touchstone.core.catalog import ANTHROPIC, LOGINS
from touchstone.engines.broker.endpoint import Login
from touchstone.engines.common.documents import table
from touchstone.system import secrets

TOKEN_VARIABLE = str(LOGINS["claude"].token_variable)


class ClaudeLogin(Login):
    url = f"{ANTHROPIC.vendor_url}/v1"
    fix = f"run `claude setup-token`, and put the token that it prints in {TOKEN_VARIABLE}"

    def __init__(self) -> None:
        self._given = secrets.read_secret(TOKEN_VARIABLE)
        self._file = login_file("claude")
        self.source = TOKEN_VARIABLE if self._given else str(self._file)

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
