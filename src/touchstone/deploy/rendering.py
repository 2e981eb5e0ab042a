"""What `sync` says of a file that it renders for the whole fleet."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from touchstone.core.errors import Problem
from touchstone.deploy import generated
from touchstone.system import folders

State = Literal["written", "current", "drifted", "absent"]


@dataclass(frozen=True)
class Rendering:
    files: Mapping[Path, State]
    warnings: Sequence[Problem]
    next_steps: Sequence[str] = ()

    @property
    def drifted(self) -> bool:
        return not {"drifted", "absent"}.isdisjoint(self.files.values())


def compared(path: Path, text: str) -> State:
    found = generated.read_text(path)
    return "absent" if found is None else "current" if found == text else "drifted"


def written(path: Path, text: str) -> State:
    if compared(path, text) == "current":
        return "current"
    path.parent.mkdir(parents=True, exist_ok=True)
    folders.replace(path, text.encode())
    return "written"
