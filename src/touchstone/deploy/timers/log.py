"""Keeps the log of a scheduler that has no journal bounded and private."""

from contextlib import suppress
from pathlib import Path

_LOG_BYTES = 1_000_000


def rotate_log(file: Path) -> None:
    """launchd appends for ever, but opens the file anew for each wake."""
    if not file.is_file():
        return
    # Cron's shell makes it readable by everyone, and it will hold findings.
    with suppress(PermissionError):
        file.chmod(0o600)
    if file.stat().st_size > _LOG_BYTES:
        file.replace(f"{file}.1")
