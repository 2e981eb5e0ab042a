"""Writes files into a checkout, each all at once, and keeps what they replace."""

import itertools
import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

from touchstone.core.errors import ConfigError, Problem
from touchstone.system import folders


def save(checkout: Path, files: Mapping[str, bytes], *, back_up: bool) -> Iterator[tuple[str, Path | None]]:
    """Gives each path once it is written, with its backup."""
    places = {path: _place(checkout, path) for path in files}
    for path, file in places.items():
        backup = _back_up(file) if back_up and file.exists() else None
        file.parent.mkdir(parents=True, exist_ok=True)
        folders.replace(file, files[path])
        yield path, backup


def _place(checkout: Path, path: str) -> Path:
    """A repository's own links must not steer a write out of it, or into git's files."""
    file = Path(os.path.realpath(checkout / path))
    if not file.is_relative_to(checkout) or ".git" in file.relative_to(checkout).parts or file.is_dir():
        message = "this is a folder, or a link that leads out of the repository; move it away"
        raise ConfigError([Problem("config-unwritable", message, path=str(checkout / path))])
    return file


def _back_up(file: Path) -> Path:
    names = (f"{file.name}{f'.{number}' if number else ''}.bak" for number in itertools.count())
    backup = next(place for place in map(file.with_name, names) if not os.path.lexists(place))
    shutil.copy2(file, backup)
    return backup
