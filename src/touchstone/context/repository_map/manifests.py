"""Reads what a project declares about itself: its name, its purpose, its commands and how it is tested."""

import json
import posixpath
import re
import tomllib
from collections.abc import Iterator
from typing import Any, NamedTuple

from touchstone.context.repository_map.citations import Citation, cite
from touchstone.context.repository_map.folder import Folder

NAMES = (
    "pyproject.toml",
    "setup.cfg",
    "setup.py",
    "package.json",
    "Cargo.toml",
    "go.mod",
    "composer.json",
    "pubspec.yaml",
    "pom.xml",
)
_FIELD = r"""(?:^|[\s{{(,.])["']?{0}["']?\s*[:=]\s*["']?([^"'\n]+)|<{0}>([^<]+)"""
_ENTRY_ENDINGS = (".ts", ".tsx", ".js", ".mjs", ".cjs", ".jsx")
_BUILT = re.compile(r"^(?:dist|build|lib|out)/(?:(?:esm|cjs)/)?")


class Declared(NamedTuple):
    """Each entry point has the file that it starts, if that is in the map."""

    about: list[Citation]
    entry_points: list[tuple[Citation, str | None]]
    testing: list[Citation]


def declared_in(folder: Folder, path: str) -> Declared:
    lines, name = folder.lines(path), posixpath.basename(path)
    found = Declared([], [], [])

    def at(needle: str, text: str) -> Citation:
        return cite(path, next((line for line, row in enumerate(lines, 1) if needle in row), 1), text)

    try:
        text = "\n".join(lines)
        data = tomllib.loads(text) if name.endswith(".toml") else json.loads(text) if name.endswith(".json") else None
    except (ValueError, RecursionError):
        return found
    if data is None:
        return Declared(list(_by_pattern(path, lines)), [], [])
    project = _table(data, "project") or _table(data, "tool", "poetry") or _table(data, "package") or _table(data)
    if about := [value for key in ("name", "description") if isinstance(value := project.get(key), str) and value]:
        found.about.append(at(f'"{about[0]}"', ": ".join(about)))
    for key, label, target in _entry_points(name, data, project):
        file = _file_of(folder, posixpath.dirname(path), target, is_module=name == "pyproject.toml")
        found.entry_points.append((at(f'"{target}"', f"{label} {key} starts {file or target}"), file))
    if isinstance(script := _table(data, "scripts").get("test"), str):
        found.testing.append(at('"test":', f"the test script is: {script}"))
    if _table(data, "tool", "pytest"):
        found.testing.append(at("[tool.pytest", "pytest is configured here"))
    return found


def _by_pattern(path: str, lines: list[str]) -> Iterator[Citation]:
    for key in ("name", "description", "summary"):
        pattern = re.compile(r"^module (\S+)" if path.endswith("go.mod") else _FIELD.format(key))
        matches = ((line, found) for line, row in enumerate(lines, 1) if (found := pattern.search(row)))
        if first := next(matches, None):
            yield cite(path, first[0], first[1][first[1].lastindex or 0])


def _entry_points(name: str, data: Any, project: dict[str, Any]) -> Iterator[tuple[str, str, str]]:
    listed: list[tuple[Any, str, Any]] = []
    if name == "pyproject.toml":
        listed += ((key, "the command", target) for key, target in _table(project, "scripts").items())
    elif name == "package.json":
        commands = _table(data, "bin") or {str(project.get("name")): project.get("bin")}
        listed += ((key, "the command", target) for key, target in commands.items())
        exported = _table(data, "exports").get(".", project.get("exports"))
        while isinstance(exported, dict):
            exported = next((value for key, value in exported.items() if key != "types"), None)
        listed.append((project.get("name", "the package"), "importing", project.get("main") or exported))
    elif isinstance(programs := _table(data).get("bin"), list):
        listed += ((_table(each).get("name"), "the command", _table(each).get("path")) for each in programs)
    return ((str(key), label, target) for key, label, target in listed if isinstance(target, str))


def _file_of(folder: Folder, home: str, target: str, *, is_module: bool) -> str | None:
    if is_module:
        module = target.partition(":")[0].strip().replace(".", "/")
        tried = [f"{root}{module}{end}" for root in ("", "src/", "lib/") for end in (".py", "/__init__.py")]
    else:
        # A package names its built files, and the map has their source.
        target = posixpath.normpath(target)
        stem = posixpath.splitext(target)[0]
        tried = [target, *(start + end for start in (_BUILT.sub("src/", stem), stem) for end in _ENTRY_ENDINGS)]
    return next((path for each in tried if (path := posixpath.join(home, each)) in folder.map.files), None)


def _table(data: Any, *keys: str) -> dict[str, Any]:
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data if isinstance(data, dict) else {}
