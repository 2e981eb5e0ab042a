"""Where each agent CLI keeps the login of a subscription."""

import os
from pathlib import Path

from touchstone.config.files import expand_home

CLAUDE_LOGIN_VARIABLE = "CLAUDE_CODE_OAUTH_TOKEN"
LOGIN_PLACES = {
    "claude": ("CLAUDE_CONFIG_DIR", "~/.claude", ".credentials.json"),
    "codex": ("CODEX_HOME", "~/.codex", "auth.json"),
}


def login_file(engine: str) -> Path:
    variable, default, name = LOGIN_PLACES[engine]
    return Path(os.path.realpath(Path(expand_home(os.environ.get(variable, "").strip() or default), name)))
