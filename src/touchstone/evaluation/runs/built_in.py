"""What the runner and the built-in pack hand each other. A pack in a container has the same units and results."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol, cast

from touchstone.core.lazy import LazyModule
from touchstone.evaluation.documents import Document
from touchstone.evaluation.plans.lock import LockedPack
from touchstone.evaluation.plans.schema import Manifest, Pack, System
from touchstone.evaluation.problems import Diagnostic, Refused

RUNS = "runs"
Termination = Literal["out_of_memory", "timeout", "cancelled"]


@dataclass(frozen=True)
class Unit:
    """One pack at one replicate. `systems` goes by the manifest's names."""

    pack: LockedPack
    replicate: int
    systems: Mapping[str, System]

    @property
    def run_id(self) -> str:
        return f"{self.pack.id}-{self.replicate}"

    @property
    def seed(self) -> int:
        return self.pack.seeds[self.replicate]

    @property
    def folder(self) -> str:
        """Where its files go, inside the run's folder."""
        return f"{RUNS}/{self.run_id}"


@dataclass(frozen=True)
class UnitResult:
    """`error` says why a unit could not be run at all. `problems` are for the user, and not for the ledger."""

    run_id: str
    wall_seconds: float
    exit_code: int = 0
    termination: Termination | None = None
    egress_enforced: bool | None = None
    error: str | None = None
    problems: Sequence[Diagnostic] = ()


@dataclass(frozen=True)
class Options:
    """`progress` gets a line that says where the run stands."""

    budget_usd: float | None = None
    progress: Callable[[str], None] = lambda text: None
    finish_now: bool = False
    """Makes no more attempts, and finishes the run with those that it has."""


class Unfinished(Refused):
    """The built-in pack has stopped with some results for every system, and can go on later."""


class Note(Protocol):
    """Appends an event to the ledger. Any thread may call it."""

    def __call__(self, event: str, **fields: object) -> None: ...


class BuiltInPack(Protocol):
    def manifest(self) -> Manifest: ...

    def check(
        self, pack: Pack, systems: Mapping[str, System], plan_folder: Path, document: Document
    ) -> list[Diagnostic]:
        """What is wrong with the pack's entry, beyond what the manifest shows."""

    def pin(self, pack: Pack, systems: Mapping[str, System], plan_folder: Path, lock_folder: Path) -> str:
        """Copies its inputs into `lock_folder/inputs`, and gives `builtin:repairs@sha256:...`."""

    def run_units(
        self, units: Sequence[Unit], lock_folder: Path, out: Path, note: Note, options: Options
    ) -> list[UnitResult]:
        """Writes each unit's `items.jsonl`, and goes on from what an unfinished run left in `out`."""


built_in = cast(BuiltInPack, LazyModule("touchstone.evaluation.repairs.pack"))
