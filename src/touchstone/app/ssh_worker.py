"""The remote end of an SSH executor: answers one request with this machine's own mirror and sandbox."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from touchstone.app.repository import remember_keys
from touchstone.app.services import open_executor
from touchstone.config.layers import Stack
from touchstone.config.loader import Config
from touchstone.config.schema import EngineSettings, Settings
from touchstone.context.harness.external import SNAPSHOTS, HarnessSource, take_snapshot
from touchstone.core.errors import Postponed
from touchstone.core.phase_graph import Phase
from touchstone.core.run_state import Admission
from touchstone.executors.ssh.messages import Answer, Call, Event, Request
from touchstone.ports.engine import Record
from touchstone.ports.executor import Executor
from touchstone.state.folder import Busy, StateFolder
from touchstone.state.repository import Repository
from touchstone.system.git import Remote
from touchstone.system.mirror import Mirror
from touchstone.system.secrets import safe_to_show

_TRANSCRIPT_CHARACTERS = 1_000_000


@dataclass(frozen=True)
class _SentFiles:
    contents: Mapping[str, bytes]
    folder: Path

    def read(self, path: str) -> bytes | None:
        return self.contents.get(path)

    def describe(self, path: str) -> str:
        return str(self.folder / path)


def serve(request: Request, tell: Callable[[Event], None]) -> Answer:
    os.environ.update(request.variables)
    state = StateFolder(Path(request.state_dir).resolve())
    try:
        with state.locked():
            return _answer(request, _executor(request, state, tell), state)
    except Busy as error:
        # It may be a worker whose connection has just dropped.
        raise Postponed("ssh-busy", str(error)) from None


@dataclass(frozen=True)
class _RunnersBudget:
    """The runner keeps the budget. It sent the engine's limits, and is told of each call."""

    request: Request
    tell: Callable[[Event], None]

    def engine_settings(self) -> EngineSettings:
        if self.request.spent:
            raise self.request.spent.error()
        return EngineSettings.model_validate(self.request.engine)

    def reserve(self, name: str, phase: Phase) -> None:
        self.tell(Event(calling=True))

    def settle(self, name: str, record: Record) -> None:
        transcript = safe_to_show(record.transcript)[-_TRANSCRIPT_CHARACTERS:]
        self.tell(Event(call=Call(phase=name, usage=record.usage, transcript=transcript)))


def _executor(request: Request, state: StateFolder, tell: Callable[[Event], None]) -> Executor:
    settings, workdir = Settings.model_validate(request.settings), Path(request.workdir).resolve()
    config = Config(settings, _SentFiles(request.files, workdir), [], Stack([]))
    repository = Repository(config, settings.forge, workdir, state, request.config_path)
    remember_keys(repository)
    loop, budget = repository.loop(request.loop), _RunnersBudget(request, tell)
    return open_executor(repository, loop, Mirror.create(state.mirror), budget, request.run)


def _answer(request: Request, executor: Executor, state: StateFolder) -> Answer:
    match request.method:
        case "is_independent":
            return Answer(independent=executor.is_independent())
        case "check_engine":
            executor.check_engine()
            return Answer()
        case "attachments":
            return Answer(attachments=tuple(executor.context(_admission(request, state))))
        case "find_leads":
            return Answer(found=executor.find_leads(_admission(request, state)))
        case "step":
            assert request.analysis
            return Answer(analysis=executor.step(_admission(request, state), request.analysis, request.attachments))
        case "verify":
            assert request.candidate
            return Answer(verification=executor.verify(_admission(request, state), request.candidate))


def _admission(request: Request, state: StateFolder) -> Admission:
    """The request's admission, with an external harness pointing to a snapshot on this machine."""
    admission = request.admission
    assert admission
    harness = admission.harness
    if not (harness and harness.folder and request.harness_commit):
        return admission
    source = HarnessSource(Remote(str(state.mirror)), ())
    folder = take_snapshot(source, request.harness_commit, state.path / SNAPSHOTS)
    here = {"folder": str(folder), "entrypoint": str(folder / Path(harness.entrypoint).relative_to(harness.folder))}
    return admission.model_copy(update={"harness": harness.model_copy(update=here)})
