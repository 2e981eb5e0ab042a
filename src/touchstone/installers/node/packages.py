"""The packages in node_modules, as a fetch left them."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from touchstone.config.toml.document import Data, array, table
from touchstone.installers.node import settings
from touchstone.installers.node.project import Project, in_order
from touchstone.stacks.ecosystems.node import MANIFEST
from touchstone.stacks.folders import join
from touchstone.stacks.reader import dig, string
from touchstone.stacks.tree import MANIFEST_BYTES

_STORES = (".pnpm", ".bun", ".store")


@dataclass(frozen=True)
class Package:
    path: Path
    name: str
    version: str
    needs: tuple[str, ...]
    scripts: tuple[str, ...]
    """Those that an install runs, in order."""
    compiles: bool
    """Whether it has a native addon, and no script of its own to build it."""


def installed(project: Project, repo: Path) -> list[Package]:
    """The installed packages, each after those that it depends on."""
    by_name: dict[str, list[Package]] = {}
    for member in project.members:
        for path in _folders(repo / member.folder / "node_modules"):
            if manifest := _manifest(path):
                package = _package(path, manifest)
                by_name.setdefault(package.name, []).append(package)
    names = in_order(by_name, lambda name: (needed for each in by_name.get(name, ()) for needed in each.needs))
    return [package for name in names for package in by_name.get(name, ())]


def versions(project: Project, repo: Path) -> dict[str, str]:
    """The version of each direct dependency that is not in the repository."""
    found = {}
    for member in project.members:
        for name in member.dependencies:
            places = ((repo / at / "node_modules" / name).resolve() for at in (member.folder, project.folder))
            inside = (place for place in places if place.is_relative_to(repo) and "node_modules" in place.parts)
            if version := next(filter(None, (string(_manifest(place).get("version")) for place in inside)), None):
                found[name] = version
    return found


def with_scripts(project: Project, packages: list[Package]) -> list[Package]:
    """The packages that have a script or an addon to build, unless the project's settings leave them out."""
    own = table(project.root.manifest.get("pnpm")) | settings.pnpm_settings(project)
    if own.get("ignoreScripts") or ignores_scripts(project):
        return []
    answers = table(own.get("allowBuilds")) | table(project.root.manifest.get("allowScripts"))
    refused = [*array(own.get("neverBuiltDependencies")), *array(own.get("ignoredBuiltDependencies"))]
    refused += (name for name, allowed in answers.items() if allowed is False)
    return [each for each in packages if (each.scripts or each.compiles) and each.name not in refused]


def ignores_scripts(project: Project) -> bool:
    paths = (join(project.folder, name) for name in (".npmrc", ".yarnrc"))
    lines = (line for path in paths for line in settings.lines_of(project, path))
    return any(key.endswith("ignore-scripts") and value.strip('"') == "true" for key, value in lines)


def _folders(modules: Path) -> Iterator[Path]:
    """Follows no link, as one leads to a member or to a folder that is found anyway."""
    for path in _subfolders(modules):
        if path.name in _STORES:
            yield from (each for entry in _subfolders(path) for each in _folders(entry / "node_modules"))
        elif path.name.startswith("@"):
            yield from _folders(path)
        elif not path.name.startswith("."):
            yield path
            yield from _folders(path / "node_modules")


def _subfolders(folder: Path) -> list[Path]:
    if folder.is_symlink() or not folder.is_dir():
        return []
    return sorted(Path(entry.path) for entry in os.scandir(folder) if entry.is_dir(follow_symlinks=False))


def _manifest(folder: Path) -> Data:
    file = folder / MANIFEST
    with suppress(OSError, ValueError, RecursionError):
        if not file.is_symlink() and file.is_file() and file.stat().st_size <= MANIFEST_BYTES:
            return table(json.loads(file.read_bytes()))
    return {}


def _package(path: Path, manifest: Data) -> Package:
    scripts = tuple(name for name in ("preinstall", "install", "postinstall") if string(dig(manifest, "scripts", name)))
    builds_itself = {"preinstall", "install"} & set(scripts) or manifest.get("gypfile") is False
    needs = (name for key in ("dependencies", "optionalDependencies") for name in table(manifest.get(key)))
    name, version = string(manifest.get("name")) or path.name, string(manifest.get("version"))
    return Package(path, name, version, tuple(needs), scripts, not builds_itself and (path / "binding.gyp").exists())
