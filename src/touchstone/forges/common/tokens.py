"""Finds the token for a forge. Each provider has its own variable, so none sees another's token."""

import re

from touchstone.core.errors import TouchstoneError
from touchstone.system import process, secrets

TOKEN_VARIABLES = {"github": "GH_TOKEN", "gitea": "GITEA_TOKEN"}
APP_ID_VARIABLE, APP_KEY_VARIABLE = APP_VARIABLES = ("TOUCHSTONE_APP_ID", "TOUCHSTONE_APP_PRIVATE_KEY")
_GH_SECONDS = 20
_GH_VARIABLES = ("PATH", "HOME", "GH_CONFIG_DIR", "XDG_CONFIG_HOME")
_KEYRING_VARIABLES = ("XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS")


def find_token(provider: str, host: str) -> str:
    variable = TOKEN_VARIABLES[provider]
    token = secrets.read_secret(variable) or (_ask_gh(host) if provider == "github" else None)
    if token is None:
        message = f"no token for {host}; set {variable} to one that may write to the repository"
        if provider == "github":
            message += f", or {APP_ID_VARIABLE} and {APP_KEY_VARIABLE} to a GitHub App's"
        raise TouchstoneError("forge-token-missing", message)
    if not re.fullmatch(r"[!-~]+", token):
        message = f"{variable} holds a space or another character that no token has; paste the token alone"
        raise TouchstoneError("forge-token-malformed", message)
    return token


def _ask_gh(host: str) -> str | None:
    environment = process.inherited(*_GH_VARIABLES, *_KEYRING_VARIABLES)
    try:
        done = process.run(["gh", "auth", "token", "--hostname", host], env=environment, timeout=_GH_SECONDS)
    except OSError:
        return None
    token = done.stdout.decode(errors="replace").strip()
    return secrets.remember(token) if done.ok and token else None
