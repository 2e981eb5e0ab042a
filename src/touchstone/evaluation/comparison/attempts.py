"""Adds up each system's attempts at each item, from the built-in pack's rows."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from touchstone.evaluation.bundles.folder import Folder
from touchstone.evaluation.items import ITEMS, Item, read_items
from touchstone.evaluation.plans.lock import read_lock
from touchstone.evaluation.problems import Diagnostic, Refused

_CODE = "comparison_error"


class ItemKey(NamedTuple):
    repository: str
    task: str
    kind: str


@dataclass(slots=True)
class Attempts:
    """`trusted` counts those that were ready and proven, and `right` those of them that were resolved."""

    count: int = 0
    resolved: int = 0
    trusted: int = 0
    right: int = 0
    usd: float = 0.0
    unpriced: int = 0

    def add(self, row: Item) -> None:
        self.count += 1
        self.resolved += row.outcome["resolved"]
        self.trusted += "resolved_when_ready_and_proven" in row.outcome
        self.right += row.outcome.get("resolved_when_ready_and_proven", False)
        self.usd += row.cost.get("usd", 0.0)
        self.unpriced += "usd" not in row.cost


Results = dict[ItemKey, Attempts]


def read_attempts(folder: Folder) -> dict[str, Results]:
    """By system, in the plan's order, or with no lock in the rows' order. A row with no `resolved` is left out."""
    lock, path = read_lock(folder, "plan_error"), folder.place(ITEMS)
    systems: dict[str, Results] = (
        {pack.id: defaultdict(Attempts) for pack in lock.packs if pack.built_in} if lock else {}
    )
    with folder.open(ITEMS, _CODE) as file:
        for line, row in read_items(file, path, _CODE):
            if row.pack_id is None or "resolved" not in row.outcome or (lock and row.pack_id not in systems):
                continue
            if not {"repository", "kind"} <= row.stratum.keys() or row.cost.get("usd", 0) < 0:
                message = 'a row to compare needs the strata "repository" and "kind", and a cost that is not negative'
                raise Refused(Diagnostic(_CODE, message, "error", path, line))
            kind = row.stratum["kind"]
            key = ItemKey(row.stratum["repository"], row.item_id.removesuffix(f"/{kind}"), kind)
            systems.setdefault(row.pack_id, defaultdict(Attempts))[key].add(row)
    if not any(systems.values()):
        message = "has no results of the built-in pack, so there is nothing to compare; run a plan from `eval mine`"
        raise folder.refusal(_CODE, message, ITEMS)
    # Sorted, so that the order in which attempts ended changes nothing.
    return {name: dict(sorted(results.items())) for name, results in systems.items()}
