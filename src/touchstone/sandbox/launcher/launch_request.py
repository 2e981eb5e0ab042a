"""What the runner asks of a launcher."""

from typing import TypedDict


class LandlockRules(TypedDict):
    """`scratch` holds every `writable` folder; `not_writable` is what else it holds."""

    abi: int
    readable: list[str]
    writable: list[str]
    devices: list[str]
    scratch: str
    not_writable: list[str]
    online: bool
    port: int | None
    namespaces: bool


class DiskRules(TypedDict):
    folders: list[str]
    max_bytes: int


class LaunchRequest(TypedDict):
    argv: list[str]
    cwd: str
    env: dict[str, str]
    user: int | None
    landlock: LandlockRules | None
    disk: DiskRules
