"""Merges the units' rows into `items.jsonl`, one line at a time, and adds up what they cost."""

import codecs
import json
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import BinaryIO

from pydantic import ValidationError

from touchstone.evaluation.bundles.folder import Folder
from touchstone.evaluation.documents import describe
from touchstone.evaluation.items import ITEMS, MAX_LINE_BYTES, Item
from touchstone.evaluation.problems import Diagnostic
from touchstone.evaluation.runs.built_in import Unit
from touchstone.evaluation.runs.environment import PackCost

_NAMED_IN_A_UNIT = 3
_MOST_COSTS = 1000
_TOO_LONG = f"the line is over {MAX_LINE_BYTES >> 20} MiB"


@dataclass
class Merged:
    """`kept` and `left_out` count rows by run id. `renamed` counts those that named another pack."""

    costs: dict[str, PackCost]
    kept: Counter[str] = field(default_factory=Counter)
    left_out: Counter[str] = field(default_factory=Counter)
    renamed: int = 0
    problems: list[Diagnostic] = field(default_factory=list)

    def add(self, unit: Unit, source: BinaryIO, place: str, merged: BinaryIO) -> None:
        for number, line in enumerate(_lines(source), 1):
            try:
                if line is None:
                    raise ValueError(_TOO_LONG)
                if line:
                    merged.write(self._stamped(unit, line))
                    self.kept[unit.run_id] += 1
            except (ValueError, RecursionError) as error:
                self.left_out[unit.run_id] += 1
                if self.left_out[unit.run_id] <= _NAMED_IN_A_UNIT:
                    message = f"the row was left out: {_cause(error)}"
                    self.problems.append(Diagnostic("row_invalid", message, "error", place, number, None, unit.run_id))

    def _stamped(self, unit: Unit, line: bytes) -> bytes:
        row, pack = json.loads(line.decode()), unit.pack.id
        if not isinstance(row, dict):
            raise ValueError("it is not a JSON object")
        named, row["pack_id"] = row.get("pack_id"), pack
        if unit.replicate:
            # Otherwise each repeat of an item would pass for its first.
            row.setdefault("replicate", unit.replicate)
        stamped = json.dumps(row, sort_keys=True).encode() + b"\n"
        if len(stamped) > MAX_LINE_BYTES:
            raise ValueError(_TOO_LONG)
        _count(self.costs[pack], Item.model_validate_json(stamped))
        self.renamed += named not in (None, pack)
        return stamped


def merge_rows(units: Sequence[Unit], out: Folder) -> Merged:
    """The rows of a unit that failed are merged too, and the ledger says that it failed."""
    merged = Merged({unit.pack.id: PackCost(pack_id=unit.pack.id) for unit in units})
    with out.writing(ITEMS) as file:
        for unit in sorted(units, key=lambda unit: unit.run_id):
            name = f"{unit.folder}/{ITEMS}"
            if (out.path / name).is_file():
                with out.open(name, "run_error") as source:
                    merged.add(unit, source, out.place(name), file)
    return merged


def _count(cost: PackCost, item: Item) -> None:
    totals = {name: cost.totals.get(name, 0.0) + amount for name, amount in item.cost.items()}
    if not all(map(math.isfinite, totals.values())):
        raise ValueError("its cost is too large to add up")
    if len(cost.totals) + sum(name not in cost.totals for name in totals) > _MOST_COSTS:
        raise ValueError(f"the pack's rows have over {_MOST_COSTS:,} different keys in cost")
    cost.totals.update(totals)
    cost.items += 1
    cost.items_costed += bool(totals)


def _lines(file: BinaryIO) -> Iterator[bytes | None]:
    """None stands for a line that is too long to hold."""
    while line := file.readline(MAX_LINE_BYTES + 1):
        if len(line) <= MAX_LINE_BYTES:
            yield line.removeprefix(codecs.BOM_UTF8).strip()
            continue
        while line and not line.endswith(b"\n"):
            line = file.readline(MAX_LINE_BYTES)
        yield None


def _cause(error: Exception) -> str:
    if isinstance(error, ValidationError):
        return describe(error.errors()[0], Item)
    if isinstance(error, UnicodeDecodeError):
        return "it is not UTF-8"
    if isinstance(error, json.JSONDecodeError):
        return f"it is not JSON ({error.msg}); write one object on each line"
    return str(error)
