"""Crates and Cargo workspaces."""

from collections.abc import Iterator
from functools import partial

from touchstone.config.toml.document import Data, table
from touchstone.core.targets import TEST
from touchstone.stacks.folders import at_or_above, follow, join, parent
from touchstone.stacks.package import Package, Requirement, gate
from touchstone.stacks.reader import dig, string, strings
from touchstone.stacks.survey import Survey, Workspace

_MANIFEST = "Cargo.toml"
_SECTIONS = ("dependencies", "dev-dependencies", "build-dependencies")


def packages(survey: Survey) -> Iterator[Package]:
    paths = survey.tree.find(_MANIFEST.__eq__)
    survey.tree.preload(paths)
    return (_package(survey, folder) for folder in survey.admit(map(parent, paths), partial(_workspace, survey)))


def _manifest(survey: Survey, folder: str) -> Data:
    return survey.read.toml(join(folder, _MANIFEST))


def _workspace(survey: Survey, folder: str) -> Workspace:
    declared = _manifest(survey, folder).get("workspace")
    members = strings(dig(declared, "members"))
    # Cargo excludes all that is under a folder, unless the folder's own name is among the members.
    return Workspace(members, [f"{path}/**" for path in strings(dig(declared, "exclude")) if path not in members])


def _package(survey: Survey, folder: str) -> Package:
    manifest, path = _manifest(survey, folder), join(folder, _MANIFEST)
    top = next((each for each in at_or_above(folder) if "workspace" in _manifest(survey, each)), folder)
    shared = _manifest(survey, top)
    requirements, needs = {}, set()
    for key, wish in _wishes(manifest):
        base = folder
        if dig(wish, "workspace"):
            base, wish = top, dig(shared, "workspace", "dependencies", key)
        name = string(dig(wish, "package")) or key
        versions = string(wish) or string(dig(wish, "version"))
        requirements[name] = Requirement(path, f"^{versions}" if versions[:1].isdigit() else versions)
        if not dig(wish, "path"):
            base, wish = top, dig(shared, "patch", "crates-io", name)
        if place := string(dig(wish, "path")):
            needs.add(follow(base, place))
    # Cargo resolves a whole workspace before it builds any member.
    install = bool(requirements) or "workspace" in shared
    return Package(
        "cargo",
        folder,
        path,
        name=string(dig(manifest, "package", "name")),
        manager="cargo",
        requirements=requirements,
        needs=frozenset(needs),
        gates=[gate(("cargo", "test"), TEST, install=install)] if "package" in manifest else [],
    )


def _wishes(manifest: Data) -> Iterator[tuple[str, object]]:
    for platform in (manifest, *table(manifest.get("target")).values()):
        for section in _SECTIONS:
            yield from table(dig(platform, section)).items()
