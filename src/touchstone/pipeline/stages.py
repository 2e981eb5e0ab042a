"""The stages in order, and what each may use. GitHub Actions gives each job only the secrets of its stage."""

from collections.abc import Mapping
from enum import Enum
from typing import Literal

Stage = Literal["admit", "prepare", "analyze", "verify", "publish", "record"]


class Power(Enum):
    READ_FORGE = "the forge's credential, to read"
    WRITE_FORGE = "the forge's credential, to write"
    CALL_MODEL = "the model's key"
    RUN_CODE = "the sandbox"


STAGES: Mapping[Stage, frozenset[Power]] = {
    "admit": frozenset({Power.READ_FORGE}),
    "prepare": frozenset({Power.RUN_CODE}),
    "analyze": frozenset({Power.CALL_MODEL, Power.RUN_CODE}),
    "verify": frozenset({Power.RUN_CODE}),
    "publish": frozenset({Power.READ_FORGE, Power.WRITE_FORGE}),
    "record": frozenset(),
}
