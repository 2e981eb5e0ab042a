"""Reads a repository's layers and makes one checked configuration of them."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

from pydantic import TypeAdapter, ValidationError

from touchstone.config import versions
from touchstone.config.checks import authority
from touchstone.config.checks.faults import Fault, credential_faults, first_faults, quoted, settle
from touchstone.config.checks.registries import registry_faults
from touchstone.config.checks.rules import broken_rules, unreachable_limits
from touchstone.config.checks.typecheck import typecheck
from touchstone.config.files import Files, FolderFiles
from touchstone.config.layers import Layer, LayerKind, Stack, environment_layers
from touchstone.config.locate import CONFIG_NAME
from touchstone.config.schema import LoopSettings, Settings
from touchstone.config.toml.document import Document, parse, table
from touchstone.config.toml.edits import edited_data
from touchstone.config.values import InsidePath
from touchstone.core.errors import ConfigError, Problem

_INSIDE_PATH: TypeAdapter[str] = TypeAdapter(InsidePath)


@dataclass(frozen=True)
class Config:
    settings: Settings
    files: Files
    warnings: list[Problem]
    stack: Stack = field(repr=False, compare=False)

    @property
    def own(self) -> Layer:
        return next(layer for layer in self.stack.layers if layer.kind == "repository")

    @property
    def written_version(self) -> int:
        """The version in the file. `settings.version` is always 2, as version 1 is converted when it loads."""
        return int(self.own.document.data["version"])

    def layer_of(self, *key: str | int) -> Layer | None:
        """The strongest layer that sets a key, such as `("engine", "model")`; None for a default."""
        return next(reversed(self.stack.layers_setting(key)), None)


class Resolution(NamedTuple):
    """The merged layers and their faults, each with its document. `settings` is None if they cannot be built."""

    settings: Settings | None
    stack: Stack
    faults: list[Fault]


def load_file(path: Path) -> Config:
    return load(FolderFiles(path.absolute().parent), path.name, os.environ)


def load(files: Files, name: str = CONFIG_NAME, environment: Mapping[str, str] = MappingProxyType({})) -> Config:
    content = files.read(name)
    if content is None:
        message = "there is no such file; create it, or name another with --config"
        raise ConfigError([Problem("config-missing", message, path=files.describe(name))])
    own = parse(content, files.describe(name))
    resolution = resolve(own, name, files, above=environment_layers(environment))
    warnings = settle(resolution.faults)
    assert resolution.settings
    return Config(resolution.settings, files, warnings, resolution.stack)


def resolve(
    document: Document,
    name: str,
    files: Files | None,
    *,
    fleet: Sequence[Layer] | None = None,
    above: Sequence[Layer] = (),
) -> Resolution:
    """Merge and check a repository's file. `fleet` stands in for the fragment that it extends."""
    own = Layer("repository", name, document.data, document)
    faults = [fault for layer in (own, *above) for fault in credential_faults(layer.document)]
    if versions.is_version(document, 1) and fleet is None:
        faults += versions.too_new_for_version_1(document)
        own = replace(own, data=edited_data(document.data, versions.to_version_2(document.data)))
    elif wrong := versions.outdated(document) or version_fault(document, 2):
        return Resolution(None, Stack([*(fleet or ()), own]), [*faults, wrong])
    shares = [("budget", key) for key in table(own.data.get("budget")) if key.startswith("fleet_share_")]
    faults += [
        own.place(Fault("forbidden-key", key, "only the fleet's project file decides this; remove it"))
        for key in shares
    ]
    beneath, complete = _layers_beneath(own, files, fleet, faults)
    stack = Stack([*beneath, own, *above])
    faults += _forget_dropped_loops(stack)
    # While a layer's file is missing, missing keys are not reported: they are probably in that file.
    settings, found = typecheck(Settings, stack.data, partial=not complete)
    if complete:
        found += first_faults(broken_rules(stack.data, files))
        pathless = {(*fault.key, "path") for fault in found if fault.code == "unknown-target"}
        found = [fault for fault in found if fault.key not in pathless]
    if settings:
        found += [*unreachable_limits(settings), *registry_faults(settings)]
    return Resolution(settings, stack, [*faults, *map(stack.place, found)])


def version_fault(document: Document, expected: int) -> Fault | None:
    version = document.data.get("version")
    if versions.is_version(document, expected):
        return None
    cause = "this is missing" if version is None else f"{version!r:.20} is not supported"
    if isinstance(version, str):
        cause = "this must be a number"
    message = f"{cause}; this file needs version = {expected}, above its first table"
    return Fault("unsupported-version", ("version",), message, document=document)


def _layers_beneath(
    own: Layer, files: Files | None, fleet: Sequence[Layer] | None, faults: list[Fault]
) -> tuple[list[Layer], bool]:
    """The weaker layers, and whether all were found. Their faults are added to `faults`."""
    layers = []
    generated = _linked_layer(own, "generated", "generated", files, faults)
    if generated:
        generated, forbidden = authority.restrict(generated, authority.NOT_GENERATED)
        generated, ignored = authority.disarm_gates(generated, own)
        faults += forbidden + ignored
        layers.append(generated)
    complete = bool(generated) == ("generated" in own.data)
    if fleet is not None:
        return [*layers, *fleet], complete
    fragment = _linked_layer(own, "extends", "fragment", files, faults)
    if fragment:
        fragment, forbidden = authority.restrict(fragment, authority.NOT_IN_FRAGMENT)
        faults += forbidden
        layers.append(fragment)
    return layers, complete and bool(fragment) == ("extends" in own.data)


def _linked_layer(own: Layer, key: str, kind: LayerKind, files: Files | None, faults: list[Fault]) -> Layer | None:
    if key not in own.data or files is None:
        return None
    try:
        name = _INSIDE_PATH.validate_python(own.data[key], strict=True)
    except ValidationError:
        return None  # The schema reports it.
    content = files.read(name)
    if content is None:
        message = f"there is no file {quoted(name)}; restore it, or remove this line"
        faults.append(own.place(Fault("layer-missing", (key,), message)))
        return None
    document = parse(content, files.describe(name))
    faults += credential_faults(document)
    return Layer(kind, name, document.data, document)


def _forget_dropped_loops(stack: Stack) -> list[Fault]:
    """Removes leftover settings of loops that the fleet no longer defines, and warns if a person wrote them."""
    warnings, dropped = [], set()
    for name, loop in table(stack.data.get("loop")).items():
        # An unknown key may be a misspelt `brief`, and must be reported.
        if not isinstance(loop, dict) or loop.keys() - (LoopSettings.model_fields.keys() - {"brief", "source"}):
            continue
        layers = stack.layers_setting(("loop", name))
        in_fleet = any(layer.kind == "fragment" for layer in stack.layers)
        if {layer.kind for layer in layers} <= ({"generated", "repository"} if in_fleet else {"generated"}):
            dropped.add(name)
            if layers[-1].kind == "repository":
                message = "ignored, as the fleet has no such loop; remove this table, or give it a brief"
                warnings.append(layers[-1].place(Fault("loop-dropped", ("loop", name), message, "warning")))
    if dropped:
        stack.data["loop"] = {name: loop for name, loop in stack.data["loop"].items() if name not in dropped}
    return warnings
