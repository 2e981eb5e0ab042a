"""The request that the runner passes to the launcher. The launcher imports this only for type checking."""

from typing import TypedDict


class LandlockRules(TypedDict):
    """What a command may use. `scratch` contains every `writable` folder; `not_writable` lists its other entries."""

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
    not_started_code: int
