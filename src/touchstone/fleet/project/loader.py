"""Turns a project file into members, having checked every one's effective configuration."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from touchstone.config.checks import authority
from touchstone.config.checks.faults import Fault, credential_faults, quoted, settle, suggest
from touchstone.config.checks.rules import broken_rules
from touchstone.config.checks.typecheck import typecheck
from touchstone.config.clone_address import implied_server, is_githubs_own
from touchstone.config.layers import Layer, merge
from touchstone.config.loader import version_fault
from touchstone.config.schema import Settings
from touchstone.config.toml.document import Data, Document, array, parse, table
from touchstone.config.toml.lines import Key
from touchstone.config.values import is_slug
from touchstone.core.catalog import DEFAULT_FORGE, list_hosted_forges
from touchstone.core.errors import ConfigError, Problem
from touchstone.core.sanitize import first_few
from touchstone.fleet.project.member import FRAGMENT_PATH, Member
from touchstone.fleet.project.outline import Outline
from touchstone.fleet.project.places import Place, Places, checkouts_faults, read_document
from touchstone.fleet.project.resolver import Checked, Resolver
from touchstone.fleet.project.schema import ProjectFile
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
    outline: Outline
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
        (checkout, url, files), (settings, _), volume = located[slug], resolutions[slug], entries[slug].get("volume")
        assert settings
        members.append(
            Member(slug, checkout, url, settings, layers[slug], toolchains[slug], deliveries[slug], files, volume)
        )
    registry = table(document.data.get("image")).get("registry", "").rstrip("/")
    name, compose_project = document.data["name"], document.data.get("compose_project")
    outline = Outline.of(path, document.data)
    return Project(name, path.absolute(), warnings, members, outline, registry or None, compose_project)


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
) -> tuple[dict[str, Checked], list[Problem]]:
    resolver, resolutions, unreadable = Resolver(), {}, []
    for slug, place in located.items():
        try:
            resolutions[slug] = resolver.resolve(layers[slug], deliveries[slug], place.files)
        except ConfigError as error:
            unreadable += error.problems
    return resolutions, unreadable


def _distinct_faults(resolutions: Mapping[str, Checked], project: Document) -> Iterator[Fault]:
    """Reports each fault once. One in `defaults` names the members that it affects, unless it affects them all."""
    affected: dict[object, dict[str, Fault]] = defaultdict(dict)
    # Each member reads its own copy of a shared pipeline.
    others: dict[object, Fault] = {}
    for slug, (_, found) in resolutions.items():
        for fault in found:
            if fault.document is project and fault.key[0] == "defaults":
                affected[fault.key].setdefault(slug, fault)
            else:
                others.setdefault((fault.document and fault.document.path, fault.key, fault.message), fault)
    yield from others.values()
    for faults in affected.values():
        first = next(iter(faults.values()))
        whom = f" (for {first_few(sorted(faults), _MEMBERS_NAMED)})" if len(faults) < len(resolutions) else ""
        yield replace(first, message=first.message + whom)


class SharedSettings:
    """Turns the project file's defaults and overrides into each member's layers. Errors go in `faults`."""

    def __init__(self, project: Document, library: Library) -> None:
        self.faults: list[Fault] = []
        self._project, self._library = project, library
        self._guessed: set[str] = set()
        self._defaults = self._checked(("defaults",), project.data.get("defaults"))
        self._loops = table(self._defaults.data.get("loop"))
        self._unused_loops = set(self._loops)

    def layers_for(self, slug: str, entry: Data) -> tuple[Layer, ...]:
        overrides = self._checked(("member", slug, "overrides"), entry.get("overrides"))
        defaults = self._defaults
        chosen = {*self._chosen_loops(slug, entry), *table(overrides.data.get("loop"))}
        self._unused_loops -= chosen
        if self._loops.keys() - chosen:
            loops = {name: loop for name, loop in self._loops.items() if name in chosen}
            defaults = replace(defaults, data={**defaults.data, "loop": loops})
        forge = merge(table(defaults.data.get("forge")), table(overrides.data.get("forge")))
        identity = self._layer(("member", slug), {"forge": self._identity(slug, entry, forge)})
        return defaults, overrides, identity

    def unused_loop_faults(self) -> Iterator[Fault]:
        """Faults for unknown built-in briefs and pipelines in loops that no member runs yet."""
        unused = {"loop": {name: self._loops[name] for name in sorted(self._unused_loops)}}
        faults = broken_rules(unused, None)
        return (self._defaults.place(fault) for fault in faults if fault.code in ("unknown-brief", "unknown-pipeline"))

    def _checked(self, prefix: Key, data: object) -> Layer:
        """The layer at `prefix`, checked by itself, as a stronger layer could hide a fault in it."""
        layer = self._library.adopt(self._layer(prefix, table(data)))
        if layer.data:
            layer, forbidden = authority.restrict(layer, authority.NOT_IN_PROJECT)
            _, found = typecheck(Settings, {**layer.data, "version": 2}, partial=True)
            self.faults += [*forbidden, *map(layer.place, found)]
        return layer

    def _chosen_loops(self, slug: str, entry: Data) -> Iterator[str]:
        if not isinstance(self._defaults.data.get("loop", {}), dict):
            return
        for index, name in enumerate(array(entry.get("loops", list(self._loops)))):
            if isinstance(name, str) and name in self._loops:
                yield name
            elif isinstance(name, str):
                hint = suggest(name, self._loops, "declare it under [defaults.loop]")
                self._note("unknown-loop", (slug, "loops", index), f"unknown loop {quoted(name)}{hint}")

    def _identity(self, slug: str, entry: Data, forge: Data) -> Data:
        if not is_slug(slug):
            return {"slug": "reported/elsewhere"}
        url, server = entry.get("url"), None
        try:
            server = implied_server(url, slug, forge) if isinstance(url, str) else None
        except ValueError as error:
            self._note("url-mismatch", (slug, "url"), str(error))
            return {"slug": slug, "url": forge.get("url", "https://reported.elsewhere")}
        if isinstance(url, str) and "provider" not in forge:
            self._warn_of_guess(slug, server or forge.get("url"))
        return {"slug": slug, "url": server} if server else {"slug": slug}

    def _warn_of_guess(self, slug: str, server: object) -> None:
        if isinstance(server, str) and not is_githubs_own(server) and server not in self._guessed:
            self._guessed.add(server)
            names = list_hosted_forges('"{name}"')
            message = f"this server is taken for {DEFAULT_FORGE.self_hosted_title}; set forge.provider to {names}"
            self.faults.append(Fault("provider-assumed", ("member", slug, "url"), message, "warning", self._project))

    def _layer(self, prefix: Key, data: Data) -> Layer:
        return Layer("fragment", FRAGMENT_PATH, data, self._project, prefix)

    def _note(self, code: str, key: Key, message: str) -> None:
        self.faults.append(Fault(code, ("member", *key), message, document=self._project))
