"""One configured repository: its settings, its checkout and its state folder."""

from dataclasses import dataclass
from pathlib import Path

from touchstone.config.loader import Config
from touchstone.config.loop import Loop
from touchstone.config.schema import ForgeSettings, Settings
from touchstone.core.errors import UsageError
from touchstone.state.folder import StateFolder

CONFIGURATION_REF = "refs/touchstone/configuration"


@dataclass(frozen=True)
class Repository:
    """`config_path` is the configuration's path inside the repository; None when it is kept elsewhere."""

    config: Config
    forge_settings: ForgeSettings
    checkout: Path | None
    state: StateFolder
    config_path: str | None

    @property
    def settings(self) -> Settings:
        return self.config.settings

    @property
    def name(self) -> str:
        return self.forge_settings.slug or (self.checkout or self.state.path).name

    def loop(self, name: str) -> Loop:
        return Loop(name, self.config, self.config_path)

    def check_loop_exists(self, name: str) -> None:
        if name not in self.settings.loop:
            known = ", ".join(self.settings.loop) or "none"
            raise UsageError("unknown-loop", f'there is no loop "{name}"; the configured loops are: {known}')
