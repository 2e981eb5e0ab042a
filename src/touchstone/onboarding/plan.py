"""Works out the files that `init` writes, checks that they load, and then writes them."""

import itertools
import os
import posixpath
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import tomlkit

from touchstone.config.checks.faults import settle
from touchstone.config.files import FolderFiles, StagedFiles
from touchstone.config.loader import Config, load, version_fault
from touchstone.config.locate import GENERATED_PATH
from touchstone.config.toml.document import parse
from touchstone.config.toml.edits import with_link
from touchstone.config.versions import outdated
from touchstone.core.errors import ConfigError, Problem
from touchstone.fleet.project.member import FRAGMENT_PATH, MINIMAL_CONFIG
from touchstone.onboarding.choices import Choices, Flags, StackFlags, choose, choose_stack
from touchstone.onboarding.questions import Questions
from touchstone.stacks.generated import generated_data, known_targets, render_generated
from touchstone.stacks.model import Detection
from touchstone.system import folders
from touchstone.system.templates import render


@dataclass(frozen=True)
class Request:
    """`name` is the name of the configuration file, which is in the root of `checkout`."""

    checkout: Path
    name: str
    flags: Flags
    stack: StackFlags
    force: bool


@dataclass(frozen=True)
class Plan:
    """`files` maps paths in the checkout to their contents, in the order to write them."""

    files: dict[str, bytes]
    config: Config
    detection: Detection
    in_fleet: bool


def plan(request: Request, questions: Questions) -> Plan:
    files = FolderFiles(request.checkout)
    content = _member_file(request, files)
    in_fleet = content is not None
    if content is None:
        _refuse_to_replace(request, request.name, "edit it")
        content = _render(choose(request.flags, request.checkout, questions))
    own = parse(content, files.describe(request.name))
    layer = posixpath.normpath(str(own.data["generated"]))
    known = known_targets(own.data, generated_data(files.read(layer) or b"") if in_fleet else {})
    detection = choose_stack(request.checkout, request.stack, known, questions)
    questions.raise_problems()
    changes = {layer: render_generated(detection), request.name: content}
    loops = load(StagedFiles(files, changes), request.name).settings.loop
    changes[layer] = render_generated(detection, loops)
    config = load(StagedFiles(files, changes), request.name)
    changed = {path: new for path, new in changes.items() if files.read(path) != new}
    if layer in changed:
        _refuse_to_replace(request, layer, "update it with `touchstone profile refresh --write`")
    return Plan(changed, config, detection, in_fleet)


def _member_file(request: Request, files: FolderFiles) -> bytes | None:
    """A fleet member's configuration, with `extends` and `generated` added if missing. None outside a fleet."""
    has_fragment = files.read(FRAGMENT_PATH) is not None
    content = files.read(request.name)
    try:
        own = parse(content or b"", files.describe(request.name))
        if not (has_fragment or "extends" in own.data):
            return None
        if own.data:
            settle(filter(None, [outdated(own) or version_fault(own, 2)]))
    except ConfigError:
        if has_fragment and not request.force:
            raise
        return with_link(MINIMAL_CONFIG, "generated", GENERATED_PATH) if has_fragment else None
    if not own.data:
        return with_link(MINIMAL_CONFIG, "generated", GENERATED_PATH)
    assert content
    for key, layer in (("extends", FRAGMENT_PATH), ("generated", GENERATED_PATH)):
        content = content if key in own.data else with_link(content, key, layer)
    return content


def _refuse_to_replace(request: Request, path: str, instead: str) -> None:
    if os.path.lexists(request.checkout / path) and not request.force:
        message = f"this file exists; {instead}, or replace it with --force, which keeps a backup"
        raise ConfigError([Problem("config-exists", message, path=str(request.checkout / path))])


def _render(choices: Choices) -> bytes:
    text = render("touchstone.toml.j2", choices=choices, generated=GENERATED_PATH, toml=_toml)
    return text.encode(errors="replace")


def _toml(value: str | int | list[str]) -> str:
    return tomlkit.item(value).as_string()


def save(checkout: Path, files: Mapping[str, bytes], *, back_up: bool) -> Iterator[tuple[str, Path | None]]:
    """Writes each file atomically, and yields its path and its backup, if one was made."""
    places = {path: _destination(checkout, path) for path in files}
    for path, file in places.items():
        backup = _back_up(file) if back_up and file.exists() else None
        file.parent.mkdir(parents=True, exist_ok=True)
        folders.replace(file, files[path])
        yield path, backup


def _destination(checkout: Path, path: str) -> Path:
    """Resolves symlinks, and refuses a path that leads out of the repository or into `.git`."""
    file = Path(os.path.realpath(checkout / path))
    if not file.is_relative_to(checkout) or ".git" in file.relative_to(checkout).parts or file.is_dir():
        message = "this is a folder, or a link that leads out of the repository; move it away"
        raise ConfigError([Problem("config-unwritable", message, path=str(checkout / path))])
    return file


def _back_up(file: Path) -> Path:
    names = (f"{file.name}{f'.{number}' if number else ''}.bak" for number in itertools.count())
    backup = next(place for place in map(file.with_name, names) if not os.path.lexists(place))
    shutil.copy2(file, backup)
    return backup
