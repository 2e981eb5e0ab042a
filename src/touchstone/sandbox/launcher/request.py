"""The request that the runner passes to the launcher. The launcher imports this only for type checking."""

from typing import Literal, TypedDict


class View(TypedDict):
    """The files that exist for a command in namespaces, each at its usual path, and who it seems to be.

    `root` is an empty folder to build it in, and `tmp` becomes /tmp. `protected` are read-only parts of `writable`.
    `links` gives the text of each link, and `replaced` the file that is shown in place of another.
    """

    root: str
    tmp: str
    read_only: list[str]
    writable: list[str]
    protected: list[str]
    links: dict[str, str]
    replaced: dict[str, str]
    user: int
    group: int


class LandlockRules(TypedDict):
    """What a command may use. With a `view` it gets namespaces. Without, `shared_memory` stands for /dev/shm.

    `unix_sockets` says what keeps it from the user's Unix sockets: Landlock, the launcher, or a refusal to make any.
    """

    abi: int
    readable: list[str]
    writable: list[str]
    devices: list[str]
    online: bool
    port: int | None
    redirects: dict[int, int]
    view: View | None
    shared_memory: str
    unix_sockets: Literal["landlock", "launcher", "refused"]


class ServiceStep(TypedDict):
    argv: list[str]
    stdin: str


class Service(TypedDict):
    """The last step is the server, which prints `ready`. Those before it run to their end."""

    name: str
    folder: str
    steps: list[ServiceStep]
    ready: str


class DiskRules(TypedDict):
    """`other_names` are further paths at which the command sees some of the `folders`."""

    folders: list[str]
    other_names: list[str]
    max_bytes: int


class LaunchRequest(TypedDict):
    """`wrapper` goes before every program. `service_user` runs the services of a command that is root."""

    argv: list[str]
    wrapper: list[str]
    setup: list[str]
    services: list[Service]
    service_user: int | None
    cwd: str
    env: dict[str, str]
    user: int | None
    landlock: LandlockRules | None
    disk: DiskRules
    not_started_code: int
