"""What the report reads of a bundle. Any of its files may be absent."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from touchstone.evaluation.bundles.folder import Folder, Model
from touchstone.evaluation.bundles.verify import Verification, verify_bundle
from touchstone.evaluation.comparison.schema import COMPARISON, Comparison
from touchstone.evaluation.estimates.schema import ESTIMATES, Estimate, Estimates
from touchstone.evaluation.grades.schema import SCORECARD, Scorecard
from touchstone.evaluation.items import ITEMS
from touchstone.evaluation.plans.lock import LOCK, Lock
from touchstone.evaluation.runs.environment import ENVIRONMENT, Cost, Environment
from touchstone.evaluation.runs.ledger import FINISHED, read_events


@dataclass(frozen=True)
class Contents:
    """`verification` is None for a folder that is not sealed. Its path is left out, as the report must not vary."""

    verification: Verification | None
    has_items: bool
    had_failures: bool
    lock: Lock | None
    environment: Environment | None
    estimates: Estimates | None
    scorecard: Scorecard | None
    comparison: Comparison | None

    @classmethod
    def read(cls, path: Path) -> Self:
        folder = Folder(path)

        def load(name: str, model: type[Model]) -> Model | None:
            return folder.load(name, model) if folder.has(name) else None

        return cls(
            verification=verify_bundle(path) if folder.sealed else None,
            has_items=folder.has(ITEMS),
            had_failures=any(event["event"] == FINISHED and event.get("failures") for event in read_events(folder)),
            lock=load(LOCK, Lock),
            environment=load(ENVIRONMENT, Environment),
            estimates=load(ESTIMATES, Estimates),
            scorecard=load(SCORECARD, Scorecard),
            comparison=load(COMPARISON, Comparison),
        )

    @property
    def verified(self) -> bool | None:
        return self.verification.ok if self.verification else None

    @property
    def figures(self) -> list[Estimate]:
        return self.estimates.estimates if self.estimates else []

    @property
    def cost(self) -> Cost | None:
        return self.environment.cost if self.environment else None

    @property
    def unmeasured(self) -> list[str]:
        """The sources of error that no interval includes."""
        parts = (part for each in (self.estimates.uncertainty if self.estimates else ()) for part in each.components)
        return list(dict.fromkeys(part.source for part in parts if part.magnitude == "unquantified"))
