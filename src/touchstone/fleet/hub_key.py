"""Where a fleet's folder keeps the hub's secrets."""

import re
from pathlib import Path

from touchstone.core.errors import ConfigError, Problem
from touchstone.core.hub import KEY_VARIABLE, tokens
from touchstone.fleet.names import SECRETS_FOLDER
from touchstone.system.secrets import read_secret, remember, unquoted

# Apart from the members' files, so that a script which fills those in gives the hub no token or key.
FOLDER = f"{SECRETS_FOLDER}/hub"
OWN_FILE, KUBERNETES_FILE = f"{FOLDER}/hub.env", f"{FOLDER}/kubernetes.yaml"
_KEY_LINE = re.compile(rf"^\s*{KEY_VARIABLE}=(.*)$", re.MULTILINE)


def stored_key(folder: Path) -> str | None:
    file = folder / OWN_FILE
    text = file.read_text(encoding="utf-8-sig", errors="replace") if file.is_file() else ""
    key = next((unquoted(value.strip()) for value in reversed(_KEY_LINE.findall(text))), "")
    return _checked(remember(key), str(file)) if key else None


def key_for(folder: Path) -> str:
    """The hub's key, from the environment or else from the fleet's folder."""
    if key := read_secret(KEY_VARIABLE):
        return _checked(key, None)
    if key := stored_key(folder):
        return key
    message = f"the hub's key is not here; start the hub or render the fleet in this folder, or set {KEY_VARIABLE}"
    raise ConfigError([Problem("secrets-unusable", message, path=str(folder / OWN_FILE))])


def _checked(key: str, path: str | None) -> str:
    if len(key) < tokens.SHORTEST_KEY or re.search(r"\s", key):
        message = f"{KEY_VARIABLE} needs {tokens.SHORTEST_KEY} characters or more, and no space; remove it to get one"
        raise ConfigError([Problem("secrets-unusable", message, path=path)])
    return key
