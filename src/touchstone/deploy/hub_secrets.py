"""Writes the hub's key, and the members' tokens that follow from it."""

import io
import stat
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from touchstone.core import hub
from touchstone.core.hub import tokens
from touchstone.deploy import generated, secret_files
from touchstone.fleet import hub_key
from touchstone.fleet.names import SECRETS_FOLDER, service_name
from touchstone.system import folders

VARIABLES = (hub.NOTIFY_VARIABLE, "TOUCHSTONE_DASHBOARD_PASSWORD")
"""Those that the operator may set."""
_BLANK = f"""\
# The hub's secrets. Every member's token follows from the key; remove its line to have all of them replaced.
{hub.KEY_VARIABLE}=
# Where to send notifications: Apprise addresses, with spaces between them.
{hub.NOTIFY_VARIABLE}=
"""


def make_folders(folder: Path) -> None:
    """Those for the members' secrets and for the hub's, which only their owner may enter and git ignores."""
    for secrets in (folder / SECRETS_FOLDER, folder / hub_key.FOLDER):
        secrets.mkdir(mode=0o700, parents=True, exist_ok=True)
        if stat.S_IMODE(secrets.stat().st_mode) != 0o700:
            secrets.chmod(0o700)
        secret_files.create_private(secrets / ".gitignore", generated.IGNORE_EVERYTHING)


def ensure_key(folder: Path) -> str:
    make_folders(folder)
    if (key := hub_key.stored_key(folder)) is None:
        set_values(folder, {hub.KEY_VARIABLE: (key := tokens.new_key())})
    return key


def set_values(folder: Path, values: Mapping[str, str]) -> Path:
    make_folders(folder)
    file = folder / hub_key.OWN_FILE
    text = secret_files.text_to_edit(file) or _BLANK
    folders.write_privately(file.resolve(), secret_files.with_values(text, values).encode())
    return file


def token_file(service: str) -> str:
    return f"{hub_key.FOLDER}/{service}.env"


def write_tokens(folder: Path, slugs: Iterable[str]) -> None:
    """Each member's is in a file of its own, apart from the one that the operator edits."""
    key = ensure_key(folder)
    for slug in slugs:
        text = f"{hub.TOKEN_VARIABLE}={tokens.member_token(key, slug)}\n"
        name = token_file(service_name(slug))
        # A large fleet has thousands of these files, and building a `Path` takes longer than reading one.
        if not _holds(f"{folder}/{name}", text):
            write_if_changed(folder / name, text)


def _holds(file: str, text: str) -> bool:
    with suppress(OSError), io.FileIO(file) as stream:
        return stream.read() == text.encode()
    return False


def write_if_changed(file: Path, text: str) -> None:
    if not secret_files.create_private(file, text) and file.read_bytes() != text.encode():
        folders.write_privately(file, text.encode())
