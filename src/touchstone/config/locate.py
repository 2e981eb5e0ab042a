"""Finds the configuration file for a command."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from touchstone.core.errors import ConfigError, Problem
from touchstone.core.lazy import LazyModule

if TYPE_CHECKING:
    from touchstone.config import files
else:
    files = LazyModule("touchstone.config.files")

CONFIG_NAME = "touchstone.toml"
GENERATED_PATH = ".touchstone/generated.toml"


def find_config(explicit: Path | None) -> Path:
    named = explicit or os.environ.get("TOUCHSTONE_CONFIG")
    if named:
        path = Path(named).expanduser().absolute()
        if _is_there(path):
            return path
        message = f"there is no such file; correct {'--config' if explicit else 'TOUCHSTONE_CONFIG'}"
        raise ConfigError([Problem("config-missing", message, path=str(path))])
    for path in usual_places():
        if _is_there(path):
            return path
    message = (
        f"there is no {CONFIG_NAME} in {Path.cwd()} or above it in its repository; "
        "run `touchstone init`, name one with --config, or for a fleet's member use `docker compose exec`"
    )
    raise ConfigError([Problem("config-missing", message)])


def _is_there(path: Path) -> bool:
    """Whether the file exists. A broken link raises, as skipping it could load another repository's file."""
    if path.is_symlink() and not path.exists():
        files.refuse_broken_link(str(path))
    return path.is_file()


def usual_places() -> Iterator[Path]:
    folders = [Path.cwd(), *Path.cwd().parents]
    # Outside a repository, a file further up could be anyone's.
    root = next((index for index, folder in enumerate(folders) if (folder / ".git").exists()), 0)
    yield from (folder / CONFIG_NAME for folder in folders[: root + 1])
    if config_home := os.environ.get("XDG_CONFIG_HOME"):
        yield Path(config_home).absolute() / "touchstone/config.toml"
    yield Path.home() / ".config/touchstone/config.toml"
