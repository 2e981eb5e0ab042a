"""One run's collaborators. `app/services.py` chooses them, and `run.py` hands each stage those that it needs."""

from collections.abc import Callable
from dataclasses import dataclass, field

from touchstone.core.run_state import Harness
from touchstone.pipeline.control import RunControl
from touchstone.pipeline.recorder import RunRecorder
from touchstone.ports.coordination import AdvisoryLock, Budget, Claim, NoLock, Turn
from touchstone.ports.executor import Executor
from touchstone.ports.forge import Forge, ReadOnlyForge
from touchstone.ports.source import Source, SourceWriter


@dataclass(frozen=True)
class Services:
    """Those that are functions are made when first needed, as making one can fail for lack of a credential."""

    control: RunControl
    recorder: RunRecorder
    budget: Budget
    claim: Claim
    turn: Turn
    executor: Callable[[], Executor]
    forge_reader: Callable[[], ReadOnlyForge]
    forge_writer: Callable[[], Forge]
    source: Callable[[], Source]
    source_writer: SourceWriter
    harness: Callable[[str], Harness | None]
    """Finds the project's rules for a run on the given commit."""
    lock: AdvisoryLock = field(default_factory=NoLock)
