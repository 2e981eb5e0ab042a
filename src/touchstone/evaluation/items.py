"""One row of `items.jsonl`, and a reader that holds one line at a time."""

import codecs
import re
from collections.abc import Iterator
from functools import partial
from typing import IO

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from touchstone.evaluation.documents import describe
from touchstone.evaluation.problems import MOST_FAULTS, Diagnostic, Refused

ITEMS = "items.jsonl"
MAX_LINE_BYTES = 1 << 20
_JSON_PLACE = re.compile(r" at line \d+ column (\d+)$")


class Item(BaseModel):
    """What a pack saw when it tried one item once. The runner sets `pack_id`."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    item_id: str = Field(min_length=1)
    pack_id: str | None = None
    stratum: dict[str, str] = Field(default_factory=dict)
    outcome: dict[str, bool] = Field(default_factory=dict)
    score: dict[str, float] = Field(default_factory=dict)
    confidence: float | None = Field(default=None, ge=0, le=1)
    cost: dict[str, float] = Field(default_factory=dict)
    trace_ref: str | None = None
    replicate: int = Field(default=0, ge=0)


def read_items(file: IO[bytes], path: str, code: str = "estimate_error") -> Iterator[tuple[int, Item]]:
    """Each row with its line's number. Bad rows raise `Refused` at the end, or as soon as there are twenty."""
    faults: list[Diagnostic] = []
    for number, read in enumerate(iter(partial(file.readline, MAX_LINE_BYTES + 1), b""), 1):
        if number == 1 and read.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise Refused(Diagnostic("not_utf8", "is UTF-16; save it as UTF-8", "error", path, number))
        if len(read) > MAX_LINE_BYTES:
            message = f"the line is over {MAX_LINE_BYTES >> 20} MiB; write one row on each line, ended by a line feed"
            raise Refused(*faults, Diagnostic(code, message, "error", path, number))
        # Files that were joined can have a byte order mark on any line.
        if not (line := read.removeprefix(codecs.BOM_UTF8).rstrip()):
            continue
        try:
            yield number, Item.model_validate_json(line)
        except ValidationError as error:
            faults += _faults(error, line, path, number, code)
            if len(faults) >= MOST_FAULTS:
                break
    if faults:
        raise Refused(*faults[:MOST_FAULTS])


def _faults(error: ValidationError, line: bytes, path: str, number: int, code: str) -> list[Diagnostic]:
    try:
        line.decode()
    except UnicodeDecodeError as fault:
        return [Diagnostic("not_utf8", "is not UTF-8; save it as UTF-8", "error", path, number, fault.start + 1)]
    found = error.errors()[:MOST_FAULTS]
    if found[0]["type"] != "json_invalid":
        return [Diagnostic(code, describe(fault, Item), "error", path, number) for fault in found]
    cause = found[0]["ctx"]["error"]
    place = _JSON_PLACE.search(cause)
    fix = "end each line with a line feed, not a carriage return" if b"\r" in line else "write one object on each line"
    message = f"is not JSON ({_JSON_PLACE.sub('', cause)}); {fix}"
    return [Diagnostic(code, message, "error", path, number, int(place[1]) if place else None)]
