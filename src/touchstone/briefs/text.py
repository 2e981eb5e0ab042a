"""One version of a loop's brief, and the digests under which the ledger knows it."""

import posixpath
from dataclasses import dataclass, replace
from functools import cached_property

from touchstone.config.files import BUILTIN, StagedFiles
from touchstone.config.loop import Loop
from touchstone.config.phases.loader import load_pipeline
from touchstone.core.errors import UsageError
from touchstone.core.phase_graph import Phase, PhaseGraph
from touchstone.core.run_state import Admission
from touchstone.pipeline.analyze.prompts import brief_of, digest_of, follows_loop_brief, whole_loop_brief

# Where `sync` puts the files that a fleet shares.
_SHARED = ".touchstone/fleet/"
_STAND_IN = ".touchstone/version/brief.md"


@dataclass(frozen=True)
class Brief:
    """`builtin` is its name if this release has it built in."""

    text: str
    builtin: str | None = None

    @property
    def digest(self) -> str:
        return digest_of(self.text)


@dataclass(frozen=True)
class LoopBrief:
    loop: Loop

    @property
    def reference(self) -> str:
        return self.loop.settings.brief

    @property
    def shared_as(self) -> str | None:
        """Its path in the project's folder, if it is a fleet's shared brief."""
        path = posixpath.normpath(self.reference)
        return path.removeprefix(_SHARED) if path.startswith(_SHARED) else None

    @cached_property
    def graph(self) -> PhaseGraph:
        return load_pipeline(self.loop.config.files, self.loop.settings.pipeline)

    @cached_property
    def phases(self) -> list[Phase]:
        """Those that are given the loop's brief."""
        found = [phase for phase in self.graph.file.phases if follows_loop_brief(self.graph, phase)]
        if not found:
            cause = f"no phase of {self.loop.settings.pipeline} is given the brief of {self.loop.name}"
            raise UsageError("brief-unused", f"{cause}; edit the briefs that the pipeline names, or use $loop_brief")
        return found

    @cached_property
    def current(self) -> Brief:
        builtin = self.reference if self.reference.startswith(BUILTIN) else None
        return Brief(whole_loop_brief(self.loop, self.graph), builtin)

    def built_in(self, reference: str) -> Brief:
        return LoopBrief(self._loop_with(reference, "")).current

    def digests_of(self, brief: Brief) -> set[str]:
        """What the ledger records for it under today's pipeline."""
        loop = self._loop_with(brief.builtin or _STAND_IN, brief.text)
        admission = Admission(base_branch="", base="", graph=self.graph)
        return {brief.digest, *(digest_of(brief_of(loop, admission, phase)) for phase in self.phases)}

    def _loop_with(self, reference: str, text: str) -> Loop:
        config, own = self.loop.config, self.loop.settings.model_copy(update={"brief": reference})
        settings = config.settings.model_copy(update={"loop": config.settings.loop | {self.loop.name: own}})
        files = StagedFiles(config.files, {_STAND_IN: text.encode()})
        return Loop(self.loop.name, replace(config, settings=settings, files=files), self.loop.config_path)
