"""The project file and the checkouts file. `defaults` and `overrides` follow the repository's schema."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from touchstone.config.checks.faults import quoted
from touchstone.config.schema import Count, Dollars
from touchstone.config.values import Slug
from touchstone.core.tables import Positive, Table, Text

# apt takes a final "-" as an order to remove the package.
_PACKAGE = r"[a-z0-9][a-z0-9+.-]*[a-z0-9+](=[0-9]([A-Za-z0-9.+:~-]*[A-Za-z0-9])?)?"
_PART = r"[a-z0-9]+(([._]|__|-+)[a-z0-9]+)*"
_REPOSITORY = rf"{_PART}(:\d+(?=/|$))?(/{_PART})*"


def _written_like(pattern: str, kind: str, example: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text, re.ASCII):
            raise ValueError(f"{quoted(text)} is not {kind}; write it like {example}")
        return text

    return AfterValidator(check)


Package = Annotated[str, _written_like(_PACKAGE, "one Debian package", '"make" or "make=4.4.1-2"')]
ImageName = Annotated[
    str,
    _written_like(
        rf"{_REPOSITORY}(:\w[\w.-]*)?(@sha256:[0-9a-f]{{64}})?", "an image's name", '"registry.example/team/image:1"'
    ),
]
Registry = Annotated[str, _written_like(rf"{_REPOSITORY}/?", "a registry", '"registry.example/team"')]
Volume = Annotated[str, _written_like(r"[a-z0-9]([a-z0-9.-]*[a-z0-9])?", "a volume's name", '"touchstone-acme-app"')]
ComposeProject = Annotated[str, _written_like(r"[a-z0-9][a-z0-9_-]*", "a Compose project's name", '"touchstone-acme"')]
HubUrl = Annotated[str, _written_like(r"https?://[\w.:\[\]-]+(/[\w./-]*)?", "an address", '"https://hub.example"')]
Port = Annotated[
    str, _written_like(r"(\d+(\.\d+){3}|\[[0-9a-f:]+\]):\d{1,5}", "an address and a port", '"127.0.0.1:8766"')
]


class ImageEntry(Table):
    toolchains: bool = True
    """Whether the image gets the toolchains that its repository needs. Without them, runs install them."""
    packages: list[Package] = []
    """Debian packages to install. A member's are added to the fleet's."""
    dockerfile: Text | None = None
    """A Dockerfile whose last stage is `FROM touchstone`, relative to the project file."""
    files: list[Text] = []
    """The files that `dockerfile` may copy, relative to the project file."""
    name: ImageName | None = None
    """A prebuilt image, used in place of building."""


class FleetImage(ImageEntry):
    registry: Registry | None = None
    """Where built images are kept for a cluster."""


class MemberEntry(Table):
    path: Text | None = None
    """Its checkout, relative to the project file."""
    checkout: Text | None = None
    """Its checkout's name in the checkouts file."""
    url: Text | None = None
    """Its clone address, when it has no checkout."""
    loops: list[Text] | None = None
    """The loops of `defaults` that it runs. Unset, it runs them all."""
    overrides: dict[str, Any] = {}
    """Settings merged over `defaults`."""
    image: ImageEntry = ImageEntry()
    """What its image has besides the fleet's."""
    volume: Volume | None = None
    """Its state volume in Compose, or its claim in Kubernetes. Unset, the name comes from its slug."""


class FleetBudget(Table):
    monthly_usd: Annotated[Dollars, Field(le=1e9)] = 100.0
    """What the whole fleet may spend in a calendar month of UTC, in US dollars."""
    monthly_tokens: Count | None = None
    """The same, in tokens."""
    max_open_pull_requests: Positive = 10
    """How many of the loops' pull requests may be open at once, drafts included."""
    max_parallel_runs: Positive = 2
    """How many members may run an agent or gates for a change at once."""


class HubEntry(Table):
    url: HubUrl | None = None
    """Where you, and members on timers or Actions, reach the hub. Unset, you reach it through Docker or `kubectl`."""
    publish: Port | None = None
    """Under Compose, the host's address and port for it, as for webhooks. Unset, it has none."""


class FleetTables(Table):
    """The tables of the project file that are the hub's."""

    budget: FleetBudget = FleetBudget()
    hub: HubEntry = HubEntry()


class ProjectFile(Table):
    version: Literal[1]
    """The format's version."""
    name: Text
    """It names the fleet."""
    compose_project: ComposeProject | None = None
    """The Compose project, whose name is part of every volume's. Unset, it comes from `name`."""
    budget: FleetBudget = FleetBudget()
    """Limits for the whole fleet, which its [hub](hub.md) holds."""
    hub: HubEntry = HubEntry()
    """How the hub is reached from outside."""
    defaults: dict[str, Any] = {}
    """Settings for every member."""
    image: FleetImage = FleetImage()
    """What every member's image has."""
    member: Annotated[dict[Slug, MemberEntry], Field(min_length=1)]
    """Each repository is a table, [member."owner/name"]."""


class CheckoutsFile(Table):
    checkouts: dict[str, Text]
    """Under [checkouts], each line is name = "/absolute/path"."""
