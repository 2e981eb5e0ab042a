"""The far end: does one method of `LocalExecutor`, with this machine's own mirror, sandbox and probe."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from touchstone.app.access import Access
from touchstone.app.repository import Repository
from touchstone.config.layers import Stack
from touchstone.config.loader import Config
from touchstone.config.loop import Loop
from touchstone.config.schema import EngineSettings, Settings
from touchstone.context.harness.snapshot import take_snapshot
from touchstone.context.harness.source import Source
from touchstone.core.errors import Postponed
from touchstone.core.run_state import Admission
from touchstone.executors.local import LocalExecutor
from touchstone.executors.ssh.messages import Answer, Call, Event, Request
from touchstone.ports.engine import Record
from touchstone.state.folder import Busy, StateFolder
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
            Mirror.create(state.mirror)
            return _answer(request, _executor(request, state, tell), state)
    except Busy as error:
        # It may be a worker whose connection has just dropped.
        raise Postponed("ssh-busy", str(error)) from None


def _executor(request: Request, state: StateFolder, tell: Callable[[Event], None]) -> LocalExecutor:
    def engine_settings() -> EngineSettings:
        if request.spent:
            raise request.spent.error()
        return EngineSettings.model_validate(request.engine)

    def report(phase: str, record: Record) -> None:
        transcript = safe_to_show(record.transcript)[-_TRANSCRIPT_CHARACTERS:]
        tell(Event(call=Call(phase=phase, usage=record.usage, transcript=transcript)))

    settings, workdir = Settings.model_validate(request.settings), Path(request.workdir).resolve()
    config = Config(settings, _SentFiles(request.files, workdir), [], Stack([]))
    access = Access(Repository(config, settings.forge, workdir, state, request.config_path), request.loop)
    loop = Loop(request.loop, config, request.config_path)
    return LocalExecutor(loop, access, state.installed, engine_settings, report, lambda *_: tell(Event(calling=True)))


def _answer(request: Request, executor: LocalExecutor, state: StateFolder) -> Answer:
    match request.method:
        case "is_independent":
            return Answer(independent=executor.is_independent())
        case "check_engine":
            executor.check_engine()
            return Answer()
        case "attachments":
            return Answer(attachments=tuple(executor.attachments(_admission(request, state))))
        case "step":
            assert request.analysis
            return Answer(analysis=executor.step(_admission(request, state), request.analysis, request.attachments))
        case "verify":
            assert request.candidate
            return Answer(verification=executor.verify(_admission(request, state), request.candidate))


def _admission(request: Request, state: StateFolder) -> Admission:
    """With an external harness moved to a snapshot on this machine."""
    admission = request.admission
    assert admission
    harness = admission.harness
    if not (harness and harness.folder and request.harness_commit):
        return admission
    source = Source(Remote(str(state.mirror)), ())
    folder = take_snapshot(source, request.harness_commit, state.path / "harness-snapshots")
    here = {"folder": str(folder), "entrypoint": str(folder / Path(harness.entrypoint).relative_to(harness.folder))}
    return admission.model_copy(update={"harness": harness.model_copy(update=here)})
