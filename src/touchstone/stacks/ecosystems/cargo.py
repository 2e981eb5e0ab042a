"""Crates and Cargo workspaces."""

from collections.abc import Iterator
from functools import partial

from touchstone.config.toml.document import Data, table
from touchstone.core.targets import TEST
from touchstone.stacks.folders import at_or_above, follow, join, parent
from touchstone.stacks.model import Package, Requirement, gate
from touchstone.stacks.reader import dig, string, strings
from touchstone.stacks.scan import Scan, Workspace

_MANIFEST = "Cargo.toml"
_CLIPPY_SETTINGS = ("clippy.toml", ".clippy.toml")
_SECTIONS = ("dependencies", "dev-dependencies", "build-dependencies")


def packages(scan: Scan) -> Iterator[Package]:
    paths = scan.tree.find(_MANIFEST.__eq__)
    scan.tree.preload(paths)
    return (_package(scan, folder) for folder in scan.select_projects(map(parent, paths), partial(_workspace, scan)))


def _manifest(scan: Scan, folder: str) -> Data:
    return scan.read.toml(join(folder, _MANIFEST))


def _workspace(scan: Scan, folder: str) -> Workspace:
    declared = _manifest(scan, folder).get("workspace")
    members = strings(dig(declared, "members"))
    # Cargo excludes all that is under a folder, unless the folder's own name is among the members.
    return Workspace(members, [f"{path}/**" for path in strings(dig(declared, "exclude")) if path not in members])


def _package(scan: Scan, folder: str) -> Package:
    manifest, path = _manifest(scan, folder), join(folder, _MANIFEST)
    top = next((each for each in at_or_above(folder) if "workspace" in _manifest(scan, each)), folder)
    shared = _manifest(scan, top)
    requirements, needs = {}, set()
    for key, spec in _dependency_specs(manifest):
        base = folder
        if dig(spec, "workspace"):
            base, spec = top, dig(shared, "workspace", "dependencies", key)
        name = string(dig(spec, "package")) or key
        versions = string(spec) or string(dig(spec, "version"))
        requirements[name] = Requirement(path, f"^{versions}" if versions[:1].isdigit() else versions)
        if not dig(spec, "path"):
            base, spec = top, dig(shared, "patch", "crates-io", name)
        if place := string(dig(spec, "path")):
            needs.add(follow(base, place))
    lints = dig(shared, "workspace", "lints") if dig(manifest, "lints", "workspace") else manifest.get("lints")
    gates = [gate(("cargo", "test"), TEST, install=True)]
    if dig(lints, "clippy") or any(scan.tree.has(each, *_CLIPPY_SETTINGS) for each in at_or_above(folder)):
        gates.append(gate(("cargo", "clippy"), "package-executable", install=True))
    return Package(
        "cargo",
        folder,
        path,
        name=string(dig(manifest, "package", "name")),
        manager="cargo",
        requirements=requirements,
        needs=frozenset(needs),
        gates=gates if "package" in manifest else [],
    )


def _dependency_specs(manifest: Data) -> Iterator[tuple[str, object]]:
    for platform in (manifest, *table(manifest.get("target")).values()):
        for section in _SECTIONS:
            yield from table(dig(platform, section)).items()
