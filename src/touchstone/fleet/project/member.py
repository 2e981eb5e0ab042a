"""One repository of a fleet, and its configuration once the fleet's fragment is in place."""

import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from touchstone.config.checks.faults import Fault
from touchstone.config.files import Files
from touchstone.config.layers import Layer, Stack
from touchstone.config.loader import Resolution, resolve
from touchstone.config.locate import CONFIG_NAME
from touchstone.config.schema import Settings
from touchstone.config.toml.document import Document, parse, table
from touchstone.fleet.project.delivery import DeliveredFiles, Delivery
from touchstone.fleet.project.fragment import FRAGMENT_PATH, render_fragment
from touchstone.fleet.project.toolchain import Toolchain

EXTENDS_LINE = f'extends = "{FRAGMENT_PATH}"'
MINIMAL_CONFIG = f"""\
# This repository's own settings. They win over the fleet's, which are in the file that it extends.
version = 2
{EXTENDS_LINE}
""".encode()
_MINIMAL = parse(MINIMAL_CONFIG, CONFIG_NAME)


@dataclass(frozen=True)
class Member:
    """It has a `checkout` or a `url`. `layers` are the parts of the project file that `fragment` holds."""

    slug: str
    checkout: Path | None
    url: str | None
    settings: Settings
    layers: tuple[Layer, ...] = field(default=(), repr=False, compare=False)
    toolchain: Toolchain = field(default_factory=Toolchain, repr=False)
    delivery: Delivery = field(default_factory=Delivery, repr=False)
    files: Files | None = field(default=None, repr=False, compare=False)
    """Those of its checkout, as they were checked."""
    volume: str | None = None

    @cached_property
    def fragment(self) -> bytes:
        return render_fragment(Stack(self.layers).data) + self.delivery.listing()


def own_document(files: Files) -> Document | None:
    content = files.read(CONFIG_NAME)
    return None if content is None else parse(content, files.describe(CONFIG_NAME))


def extends_fragment(own: Document) -> bool:
    return posixpath.normpath(str(own.data.get("extends"))) == FRAGMENT_PATH


def resolve_member(layers: Sequence[Layer], delivery: Delivery, files: Files | None) -> Resolution:
    """What the repository in `files` would load once synced; without `files`, what a bare one would."""
    own = (own_document(files) if files else None) or _MINIMAL
    linked = own if "extends" in own.data else replace(own, data={**own.data, "extends": FRAGMENT_PATH})
    resolution = resolve(linked, CONFIG_NAME, DeliveredFiles(files, delivery) if files else None, fleet=layers)
    resolution.faults.extend(_redirections(layers, resolution.stack))
    if not extends_fragment(linked):
        message = f"the fleet's settings do not reach this member; move that file's here, and set {EXTENDS_LINE}"
        resolution.faults.append(Fault("extends-elsewhere", ("extends",), message, "warning", linked))
    return resolution


def _redirections(layers: Sequence[Layer], stack: Stack) -> Iterator[Fault]:
    """The operator's token goes to this forge, so a repository's own files may not move it."""
    merged = table(stack.data.get("forge"))
    fleet = dict(item for layer in layers for item in table(layer.data.get("forge")).items())
    for name in ("provider", "slug", "url"):
        decided = fleet.get(name)
        if name not in merged or (decided is None and name == "provider"):
            continue
        if decided is None or _plain(decided) != _plain(merged[name]):
            message = "the project file decides where a member is; set this there, and remove it here"
            yield stack.place(Fault("forge-mismatch", ("forge", name), message))


def _plain(value: object) -> str:
    return str(value).rstrip("/").lower()
