"""This machine's registry of external harnesses: which checkout stands for each source."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import Field

from touchstone.config.checks.faults import settle
from touchstone.config.checks.typecheck import typecheck
from touchstone.config.files import FolderFiles
from touchstone.config.toml.document import Document, parse
from touchstone.config.values import AbsolutePath, Slug
from touchstone.core.lazy import LazyModule
from touchstone.core.tables import Table
from touchstone.system import folders

if TYPE_CHECKING:
    import tomlkit
else:
    tomlkit = LazyModule("tomlkit")


class _Entry(Table):
    path: AbsolutePath


class _Registry(Table):
    harnesses: dict[Slug, _Entry] = Field(default_factory=dict)


def registry_file() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "touchstone/harnesses.toml").absolute()


def registered() -> dict[str, Path]:
    document = _document()
    registry, faults = typecheck(_Registry, document.data)
    settle(fault.within(document) for fault in faults)
    assert registry
    return {source: Path(entry.path) for source, entry in registry.harnesses.items()}


def registered_checkout(source: str) -> Path | None:
    return registered().get(_as_written(source))


def register(source: str, checkout: Path) -> None:
    name, registry = _as_written(source), tomlkit.parse(_document().text)
    entries = registry.setdefault("harnesses", tomlkit.table(is_super_table=True))
    if name in entries:
        entries[name]["path"] = str(checkout)
    else:
        entry = tomlkit.inline_table() if isinstance(entries, tomlkit.items.InlineTable) else tomlkit.table()
        entry["path"] = str(checkout)
        entries[name] = entry
    _save(registry)


def unregister(source: str) -> bool:
    """Removes the source from the registry. False if it was not registered."""
    if registered_checkout(source) is None:
        return False
    registry = tomlkit.parse(_document().text)
    registry.get("harnesses", {}).pop(_as_written(source))
    _save(registry)
    return True


def _as_written(source: str) -> str:
    """The source as the registry spells it. Forges ignore the letter case of a slug."""
    return next((name for name in registered() if name.lower() == source.lower()), source)


def _document() -> Document:
    file = registry_file()
    return parse(FolderFiles(file.parent).read(file.name) or b"", str(file))


def _save(registry: "tomlkit.TOMLDocument") -> None:
    file = registry_file().resolve()
    file.parent.mkdir(parents=True, exist_ok=True)
    folders.write_privately(file, registry.as_string().encode())
