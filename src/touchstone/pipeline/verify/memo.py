"""Keeps what one run has found out about a change, as the repair, the review and the verify stage all ask."""

import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from pydantic import TypeAdapter, ValidationError

from touchstone.system import folders

T = TypeVar("T")


@dataclass
class Memo:
    """An SSH host starts a process for each step, so there the results go in a `file`, under the `run`'s own name."""

    file: Path | None = None
    run: str = ""

    def result(self, kind: type[T], question: object, find: Callable[[], T]) -> T:
        key, form = self.run + hashlib.sha256(ascii(question).encode()).hexdigest(), TypeAdapter(kind)
        if key in self._known:
            return form.validate_json(self._known[key])
        found = find()
        self._known[key] = form.dump_json(found).decode()
        if self.file:
            folders.write_privately(self.file, json.dumps(self._known).encode())
        return found

    @cached_property
    def _known(self) -> dict[str, str]:
        if self.file:
            with suppress(OSError, ValidationError):
                kept = TypeAdapter(dict[str, str]).validate_json(self.file.read_bytes())
                return {key: text for key, text in kept.items() if key.startswith(self.run)}
        return {}
