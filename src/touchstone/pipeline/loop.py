"""One loop's view of the configuration."""

import posixpath
from dataclasses import dataclass

from touchstone.config.briefs import BUILTIN, review_brief_path
from touchstone.config.loader import Config
from touchstone.config.schema import EngineSettings, Gate, LoopSettings, Target
from touchstone.core.paths import within
from touchstone.core.risk import PathPolicy

# With no target configured, the whole repository is one, with the one gate that runs no project code.
_WHOLE_REPOSITORY = {"repository": Target(path=".", validation=[Gate(argv=["git", "diff", "--check"], enabled=True)])}


@dataclass(frozen=True)
class Loop:
    name: str
    config: Config
    config_path: str | None

    @property
    def settings(self) -> LoopSettings:
        return self.config.settings.loop[self.name]

    @property
    def engine(self) -> EngineSettings:
        return self.config.settings.engine_of(self.name)

    @property
    def all_targets(self) -> dict[str, Target]:
        return self.config.settings.target or _WHOLE_REPOSITORY

    @property
    def targets(self) -> dict[str, Target]:
        chosen = self.settings.targets
        return {name: target for name, target in self.all_targets.items() if not chosen or name in chosen}

    @property
    def policy(self) -> PathPolicy:
        of_targets = [within(t.path, pattern) for t in self.all_targets.values() for pattern in t.protected_paths]
        harness = self.config.settings.harness
        rules = [harness.entrypoint] if harness.mode == "embedded" and harness.entrypoint else []
        protected = [*self.settings.protected_paths, *of_targets, *rules]
        return PathPolicy(self._configuration_files(), protected, self.settings.confine_to)

    def _configuration_files(self) -> list[str]:
        if self.config_path is None:
            return []
        settings = self.config.settings
        briefs = [loop.brief for loop in settings.loop.values() if not loop.brief.startswith(BUILTIN)]
        beside = filter(None, (settings.generated, settings.extends, *briefs, *map(review_brief_path, briefs)))
        folder = posixpath.dirname(self.config_path)
        return [
            f"/{path}"
            for path in (
                self.config_path,
                *(posixpath.normpath(posixpath.join(folder, name)) for name in beside),
            )
        ]
