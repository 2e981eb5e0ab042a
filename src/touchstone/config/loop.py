"""One loop's view of the configuration."""

import posixpath
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

from touchstone.config.files import BUILTIN, link_paths, review_brief_path
from touchstone.config.gates import targets_of
from touchstone.config.loader import Config
from touchstone.config.phases.loader import pipeline_paths
from touchstone.config.schema import EngineSettings, GitSettings, LoopSettings, Target
from touchstone.core.identity import Identity
from touchstone.core.patches.risk import OWN_CONFIGURATION, PathPolicy
from touchstone.core.paths import within
from touchstone.core.phase_graph import Phase
from touchstone.system.mirror import BOT

_REVISIONS = 10


def authors(git: GitSettings) -> tuple[Identity, Identity | None]:
    """The author and the co-author of Touchstone's commits."""
    bot = Identity(git.author_name, git.author_email) if git.author_name and git.author_email else BOT
    operator = Identity(git.operator_name, git.operator_email) if git.operator_name and git.operator_email else None
    return (operator, bot) if operator and git.author == "operator" else (bot, operator)


@dataclass(frozen=True)
class Loop:
    name: str
    config: Config
    config_path: str | None
    detect: Callable[[str], Config] | None = None
    """Gives the configuration with the targets that a commit has."""

    def at(self, commit: str) -> "Loop":
        return Loop(self.name, self.detect(commit), self.config_path) if self.detect else self

    def in_shadow(self) -> "Loop":
        settings = self.config.settings
        loops = settings.loop | {self.name: self.settings.model_copy(update={"shadow": True})}
        return replace(self, config=replace(self.config, settings=settings.model_copy(update={"loop": loops})))

    @property
    def settings(self) -> LoopSettings:
        return self.config.settings.loop[self.name]

    @property
    def engine(self) -> EngineSettings:
        return self.config.settings.engine_of(self.name)

    @property
    def max_revisions(self) -> int:
        """If only `max_follow_ups` is set, it limits revisions too, as it is meant to bound a pull request's cost."""
        settings = self.settings
        if settings.max_revisions is not None:
            return settings.max_revisions
        return settings.max_follow_ups if "max_follow_ups" in settings.model_fields_set else _REVISIONS

    def engine_for(self, phase: Phase) -> EngineSettings:
        return self.config.settings.engine.members[phase.engine] if phase.engine else self.engine

    @cached_property
    def all_targets(self) -> dict[str, Target]:
        return targets_of(self.config.settings)

    @property
    def targets(self) -> dict[str, Target]:
        chosen = self.settings.targets
        return {name: target for name, target in self.all_targets.items() if not chosen or name in chosen}

    @cached_property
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
        pipelines = [
            path for loop in settings.loop.values() for path in pipeline_paths(self.config.files, loop.pipeline)
        ]
        named = (settings.generated, settings.extends, settings.locks.torch_config)
        beside = filter(None, (*named, *briefs, *map(review_brief_path, briefs), *pipelines))
        folder = posixpath.dirname(self.config_path)
        paths = [self.config_path, *(posixpath.normpath(posixpath.join(folder, name)) for name in beside)]
        # A link's target is configuration too.
        linked = link_paths(self.config.files, self.config_path, [*paths, *OWN_CONFIGURATION])
        return [f"/{path}" for path in dict.fromkeys([*paths, *linked])]
