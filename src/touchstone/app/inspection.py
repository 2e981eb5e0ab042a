"""Loads a configuration for `touchstone config`, which unlike a run works outside a checkout."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from touchstone.app.repository import open_repository, remotes_beside
from touchstone.config.effective import DEFAULT, Effective
from touchstone.config.files import expand_home
from touchstone.config.loader import Config, load_file
from touchstone.config.locate import find_config
from touchstone.config.toml.lines import Key
from touchstone.context.harness.resolve import inspect_harness
from touchstone.core import container
from touchstone.core.errors import ConfigError, Problem
from touchstone.core.run_state import Harness
from touchstone.state.folder import StateFolder
from touchstone.state.repository import Repository


@dataclass(frozen=True)
class Inspection:
    """Outside a checkout there is no `repository`, and `warnings` says so."""

    config: Config
    repository: Repository | None
    folder: Path
    warnings: list[Problem]

    def effective(self) -> Effective:
        known: dict[Key, tuple[object, str]] = {}
        if self.repository:
            if self.config.settings.state_dir is None:
                known["state_dir",] = (str(self.repository.state.path), DEFAULT)
            for name, variable in container.FORGE_VARIABLES.items():
                value = getattr(self.repository.forge_settings, name)
                if value != getattr(self.config.settings.forge, name):
                    known["forge", name] = (value, f"environment:{variable}")
        return Effective(self.config, known)

    def harness(self) -> Harness | None:
        """Resolves the harness in a temporary folder, so an external one's paths no longer exist afterwards."""
        with tempfile.TemporaryDirectory(prefix="touchstone-harness-") as scratch:
            stand_in = Repository(self.config, self.config.settings.forge, None, StateFolder(Path(scratch)), None)
            repository = self.repository or stand_in
            return inspect_harness(repository, remotes_beside(repository), self.folder, Path(scratch, "snapshots"))


def inspect(explicit: Path | None) -> Inspection:
    try:
        repository = open_repository(explicit)
    except ConfigError as error:
        if error.code != "checkout-missing":
            raise
        file = find_config(explicit)
        config = load_file(file)
        folder = (file.parent / expand_home(config.settings.project.path)).resolve()
        message = f"project.path: {folder} is not in a git checkout, which a run needs"
        return Inspection(config, None, folder, [*config.warnings, Problem(error.code, message, "warning", str(file))])
    folder = repository.checkout or repository.state.path
    return Inspection(repository.config, repository, folder, repository.config.warnings)
