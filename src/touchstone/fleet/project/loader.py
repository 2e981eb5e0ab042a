"""Turns a project file into members, having checked every one's effective configuration."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from touchstone.config.checks.faults import Fault, credential_faults, quoted, settle
from touchstone.config.checks.typecheck import typecheck
from touchstone.config.layers import Layer
from touchstone.config.loader import Resolution, version_fault
from touchstone.config.toml.document import Document, parse, table
from touchstone.core.errors import ConfigError, Problem
from touchstone.core.sanitize import first_few
from touchstone.fleet.project.member import Member, resolve_member
from touchstone.fleet.project.places import Place, Places, checkouts_faults, read_document
from touchstone.fleet.project.schema import ProjectFile
from touchstone.fleet.project.shared import SharedSettings
from touchstone.fleet.project.shared_files import Delivery, Library
from touchstone.fleet.project.toolchain import Toolchains

_MEMBERS_NAMED = 3


@dataclass(frozen=True)
class Project:
    """A checked project file. `path` is absolute, and `members` are sorted by slug."""

    name: str
    path: Path
    warnings: list[Problem]
    members: list[Member]
    registry: str | None = None
    compose_project: str | None = None


def load_project(path: Path, checkouts: Path | None) -> Project:
    return _project(path, read_document(path, "--project"), checkouts)


def check_project(path: Path, content: bytes, checkouts: Path | None) -> Project:
    """The project as it would be if `path` held `content`."""
    return _project(path, parse(content, str(path)), checkouts)


def _project(path: Path, document: Document, checkouts: Path | None) -> Project:
    mapping = read_document(checkouts, "--checkouts") if checkouts else None
    entries = {slug: entry for slug, entry in table(document.data.get("member")).items() if isinstance(entry, dict)}
    library = Library(path.absolute().parent)
    places, shared = Places(document, path.absolute().parent, mapping), SharedSettings(document, library)
    located = {slug: places.locate(slug, entry) for slug, entry in entries.items()}
    layers = {slug: shared.layers_for(slug, entry) for slug, entry in entries.items()}
    deliveries = {slug: library.delivery(layers[slug]) for slug in entries}
    images = Toolchains(document, path.absolute().parent)
    toolchains = {slug: images.of(slug, entry) for slug, entry in entries.items()}
    resolutions, unreadable = _resolve_all(located, layers, deliveries)
    faults = [
        *_file_faults(document),
        *(checkouts_faults(mapping) if mapping else ()),
        *places.faults,
        *images.faults,
        *library.faults,
        *shared.faults,
        *shared.unused_loop_faults(),
        *_distinct_faults(resolutions, document),
    ]
    warnings = settle(faults, dict.fromkeys([*library.problems, *unreadable]))
    members = []
    for slug in sorted(entries):
        (checkout, url, files), settings, volume = (
            located[slug],
            resolutions[slug].settings,
            entries[slug].get("volume"),
        )
        assert settings
        members.append(
            Member(slug, checkout, url, settings, layers[slug], toolchains[slug], deliveries[slug], files, volume)
        )
    registry = table(document.data.get("image")).get("registry", "").rstrip("/")
    name, compose_project = document.data["name"], document.data.get("compose_project")
    return Project(name, path.absolute(), warnings, members, registry or None, compose_project)


def _file_faults(document: Document) -> Iterator[Fault]:
    yield from credential_faults(document)
    if wrong := version_fault(document, 1):
        yield wrong
    yield from (fault.within(document) for fault in typecheck(ProjectFile, document.data)[1])
    spellings: dict[str, str] = {}
    for slug in table(document.data.get("member")):
        if (first := spellings.setdefault(slug.lower(), slug)) != slug:
            message = f"a forge ignores letter case, so this is {quoted(first)} again; remove one"
            yield Fault("duplicate-member", ("member", slug), message, document=document)


def _resolve_all(
    located: Mapping[str, Place], layers: Mapping[str, tuple[Layer, ...]], deliveries: Mapping[str, Delivery]
) -> tuple[dict[str, Resolution], list[Problem]]:
    resolutions, unreadable = {}, []
    for slug, place in located.items():
        try:
            resolutions[slug] = resolve_member(layers[slug], deliveries[slug], place.files)
        except ConfigError as error:
            unreadable += error.problems
    return resolutions, unreadable


def _distinct_faults(resolutions: Mapping[str, Resolution], project: Document) -> Iterator[Fault]:
    """Reports each fault once. One in `defaults` names the members that it affects, unless it affects them all."""
    affected: dict[object, dict[str, Fault]] = defaultdict(dict)
    # Each member reads its own copy of a shared pipeline.
    others: dict[object, Fault] = {}
    for slug, resolution in resolutions.items():
        for fault in resolution.faults:
            if fault.document is project and fault.key[0] == "defaults":
                affected[fault.key].setdefault(slug, fault)
            else:
                others.setdefault((fault.document and fault.document.path, fault.key, fault.message), fault)
    yield from others.values()
    for faults in affected.values():
        first = next(iter(faults.values()))
        whom = f" (for {first_few(sorted(faults), _MEMBERS_NAMED)})" if len(faults) < len(resolutions) else ""
        yield replace(first, message=first.message + whom)
