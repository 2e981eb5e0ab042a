"""The sound parts of a broken configuration, so that one typo does not hide every other fault."""

import os
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from touchstone.config.files import FolderFiles
from touchstone.config.layers import Stack, environment_layers
from touchstone.config.loader import Config, resolve
from touchstone.config.locate import find_config
from touchstone.config.schema import Settings
from touchstone.config.toml.document import Data, parse
from touchstone.core import container
from touchstone.core.container import in_container
from touchstone.core.errors import TouchstoneError
from touchstone.state.folder import StateFolder
from touchstone.state.repository import Repository
from touchstone.system.git import work_tree_root

_SELF_CONTAINED = ("forge", "engine", "sandbox")


def salvage(explicit: Path | None, scratch: Path) -> tuple[Repository, set[str]]:
    """A repository with only the tables that have no fault, and their names."""
    folder, state, tables = Path.cwd(), scratch, {}
    if in_container() and explicit is None:
        state, tables = Path(os.environ.get("TOUCHSTONE_STATE", container.STATE)), _member_tables()
    else:
        with suppress(TouchstoneError):
            file = find_config(explicit)
            folder, tables = file.parent, _sound_tables(file)
    checkout = None
    with suppress(TouchstoneError):
        checkout = work_tree_root(folder)
    try:
        settings = Settings.model_validate({"version": 2, **tables})
    except ValidationError:
        settings, tables = Settings(version=2), {}
    if not (settings.forge.spec.hosted or checkout or in_container()):
        del tables["forge"]
    config = Config(settings, FolderFiles(folder), [], Stack([]))
    return Repository(config, settings.forge, checkout, StateFolder(state), None), set(tables)


def _sound_tables(file: Path) -> Data:
    files = FolderFiles(file.parent)
    document = parse(files.read(file.name) or b"", str(file))
    resolution = resolve(document, file.name, files, above=environment_layers(os.environ))
    broken = {fault.key[0] for fault in resolution.faults if fault.severity == "error" and fault.key}
    if broken & {"version", "extends"}:
        return {}
    data = resolution.stack.data
    return {name: data[name] for name in _SELF_CONTAINED if name in data and name not in broken}


def _member_tables() -> Data:
    forge = {key: os.environ[name] for key, name in container.FORGE_VARIABLES.items() if os.environ.get(name)}
    return {"forge": forge} if forge else {}
