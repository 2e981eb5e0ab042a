"""Finds the file in which an agent CLI keeps the login of a subscription."""

import os
from pathlib import Path

from touchstone.config.files import expand_home
from touchstone.core.catalog import LOGINS


def login_file(engine: str) -> Path:
    login = LOGINS[engine]
    folder = os.environ.get(login.folder_variable, "").strip() or login.default_folder
    return Path(os.path.realpath(Path(expand_home(folder), login.file)))
