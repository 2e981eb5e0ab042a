"""What the runner asks of a warden."""

from typing import TypedDict


class LandlockRules(TypedDict):
    abi: int
    readable: list[str]
    writable: list[str]
    online: bool
    port: int | None
    namespaces: bool


class Order(TypedDict):
    argv: list[str]
    cwd: str
    env: dict[str, str]
    user: int | None
    landlock: LandlockRules | None
