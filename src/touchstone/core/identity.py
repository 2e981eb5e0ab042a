"""Who a commit is from."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Identity:
    name: str
    email: str
