"""Bounds the log of a scheduler that has no journal."""

from pathlib import Path

_LOG_BYTES = 1_000_000


def rotate_log(file: Path) -> None:
    """launchd appends for ever, but opens the file anew for each wake."""
    if file.is_file() and file.stat().st_size > _LOG_BYTES:
        file.replace(f"{file}.1")
