"""A system under test: a repository's own settings, with the engine, model or briefs that the plan names instead."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from pydantic import ValidationError

from touchstone.config.checks.engines import engine_faults
from touchstone.config.checks.faults import dotted
from touchstone.config.files import BUILTIN, StagedFiles, read_brief, review_brief_path
from touchstone.config.layers import merge
from touchstone.config.loop import Loop
from touchstone.config.phases.loader import load_pipeline
from touchstone.config.schema import EngineSettings, LoopSettings, Settings
from touchstone.core.catalog import ENGINES
from touchstone.core.phase_graph import PhaseGraph
from touchstone.evaluation.documents import describe
from touchstone.evaluation.problems import Diagnostic, Refused
from touchstone.evaluation.repairs.tasks import KINDS, Kind, Strict
from touchstone.state.repository import Repository

SYSTEM_TYPE = "repair_agent"
_ENGINE = "under-evaluation"
_USUAL_LOOP = "code"
_SHARED_SETTINGS = {"gates", "target", "harness", "sandbox"}


class SystemParams(Strict):
    loop: str | None = None
    engine: str | dict[str, Any] | None = None
    """A named engine of the repository, a kind of engine, or keys of `[engine]`."""
    model: str | None = None
    brief: str | None = None
    """For a task that is found unaided."""
    issue_brief: str | None = None
    """For one that is described."""

    @property
    def brief_files(self) -> dict[str, str]:
        named = {"brief": self.brief, "issue_brief": self.issue_brief}
        return {key: path for key, path in named.items() if path and not path.startswith(BUILTIN)}


@dataclass(frozen=True)
class System:
    """`briefs` are the contents of its briefs and of any review.md beside them, by their paths in a repository."""

    name: str
    params: SystemParams
    briefs: Mapping[str, bytes]

    def loop_in(self, repository: Repository, kind: Kind) -> Loop:
        config, settings = repository.config, repository.settings
        name, own = self._own_loop(repository)
        changed = {"brief": self._brief(settings, own, kind), "engine": _ENGINE, "model": None}
        changed |= {"source": None, "issue_label": None}
        loop = own.model_copy(update={**changed, "shadow": False, "autonomy": None, "lock": None, "auto_merge": False})
        pool = settings.engine.model_copy(update={_ENGINE: self._engine(repository, own)})
        updated = settings.model_copy(update={"loop": settings.loop | {name: loop}, "engine": pool})
        files = StagedFiles(config.files, self.briefs)
        return Loop(name, replace(config, settings=updated, files=files), repository.config_path)

    def facts_in(self, repository: Repository) -> dict[str, object]:
        """What a reader of the bundle needs to know of it, and a digest of all that decides how it works."""
        loops = {kind: self.loop_in(repository, kind) for kind in KINDS}
        briefs = {f"{kind}_brief": _digest(_texts_of(loop))[:12] for kind, loop in loops.items()}
        loop = loops["unaided"]
        writers = [phase for phase in _pipeline(loop).file.phases if phase.mutation != "read-only"]
        if (self.params.engine or self.params.model) and all(phase.engine for phase in writers):
            cause = f"the pipeline of {repository.name} names its own engine, so this one would never write a change"
            raise self._refusal(f"{cause}; remove that line from the pipeline, or name another loop")
        engines = [loop.engine_for(phase).model_dump(exclude_defaults=True) for phase in _pipeline(loop).file.phases]
        shared = repository.settings.model_dump(include=_SHARED_SETTINGS, exclude_defaults=True)
        digest = _digest(
            (loop.settings.model_dump(exclude_defaults=True), engines, _pipeline(loop).digest, briefs, shared)
        )
        return {"loop": loop.name, "engine": loop.engine.name, "model": loop.engine.model, **briefs, "digest": digest}

    def _own_loop(self, repository: Repository) -> tuple[str, LoopSettings]:
        loops = repository.settings.loop
        if name := self.params.loop:
            if name not in loops:
                raise self._refusal(f'{repository.name} has no loop "{name}"; its loops are: {", ".join(loops)}')
            return name, loops[name]
        audits = {name: each for name, each in loops.items() if not (each.source or each.issue_label)}
        name = _USUAL_LOOP if _USUAL_LOOP in audits else next(iter(audits), _USUAL_LOOP)
        return name, audits.get(name) or LoopSettings(brief=f"{BUILTIN}code-audit")

    def _brief(self, settings: Settings, own: LoopSettings, kind: Kind) -> str:
        key = "brief" if kind == "unaided" else "issue_brief"
        if key in self.params.brief_files:
            return staged_path(key)
        if kind == "unaided":
            return self.params.brief or own.brief
        of_issues = (each.brief for each in settings.loop.values() if each.issue_label)
        return self.params.issue_brief or next(of_issues, f"{BUILTIN}issue")

    def _engine(self, repository: Repository, own: LoopSettings) -> EngineSettings:
        pool, asked = repository.settings.engine.members, self.params.engine or {}
        if isinstance(asked, str) and asked not in (*pool, *ENGINES):
            known = ", ".join(dict.fromkeys([*pool, *ENGINES]))
            raise self._refusal(f'{repository.name} has no engine "{asked}"; choose among: {known}')
        if isinstance(asked, str) and asked in pool:
            data = _keys_of(pool[asked])
        else:
            keys, present = {"name": asked} if isinstance(asked, str) else asked, pool[own.engine]
            # Another kind of engine inherits nothing, or its key could go to this one's endpoint.
            is_same = keys.get("name", present.name) == present.name
            data = merge(_keys_of(present) | ({"model": own.model} if own.model else {}), keys) if is_same else keys
        data |= {"model": self.params.model} if self.params.model else {}
        try:
            engine = EngineSettings.model_validate(data)
        except ValidationError as error:
            raise self._refusal(f"engine: {describe(error.errors()[0], EngineSettings)}") from error
        if fault := next((each for each in engine_faults(("engine",), data) if each.severity == "error"), None):
            raise self._refusal(f"{dotted(fault.key)}: {fault.message}")
        if self.params.model and not engine.spec.metered:
            raise self._refusal(f"the engine of {repository.name} is a command, which takes no model; name an engine")
        return engine

    def _refusal(self, message: str) -> Refused:
        return Refused(Diagnostic("system_error", f"{self.name}: {message}", subject=self.name))


def staged_path(key: str) -> str:
    return f".touchstone/evaluation/{key}/brief.md"


def most_usd(loop: Loop) -> float | None:
    """The sum of the limits of all the calls that one run could make. None if no engine of it is metered."""
    phases = _pipeline(loop).file.phases
    bounds = [each.max_visits or 0 for each in phases] + [w.max_traversals or 0 for p in phases for w in p.transitions]
    limits = []
    for phase in phases:
        if (engine := loop.engine_for(phase)).spec.metered:
            call = engine.budget.review if phase.output == "verdict" else engine.budget.audit
            calls = 2 if phase.output == "finding" and phase.repair else 1
            # Every cycle has a bound, so no phase is visited more often than all bounds allow together.
            limits.append((0 if engine.is_free else call) * calls * (phase.max_visits or 1 + sum(bounds)))
    return sum(limits) if limits else None


def _keys_of(engine: EngineSettings) -> dict[str, Any]:
    return engine.model_dump(include=set(EngineSettings.model_fields), exclude_unset=True)


def _pipeline(loop: Loop) -> PhaseGraph:
    return load_pipeline(loop.config.files, loop.settings.pipeline)


def _texts_of(loop: Loop) -> list[bytes | None]:
    files, brief = loop.config.files, loop.settings.brief
    return [read_brief(files, path) for path in (brief, review_brief_path(brief)) if path]


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()
