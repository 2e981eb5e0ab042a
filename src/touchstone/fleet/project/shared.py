"""The parts of a project file that become a member's fragment."""

import math
from collections.abc import Iterator
from dataclasses import replace
from decimal import Decimal

from touchstone.config.checks import authority
from touchstone.config.checks.faults import Fault, quoted, suggest
from touchstone.config.checks.rules import broken_rules
from touchstone.config.checks.typecheck import typecheck
from touchstone.config.clone_address import implied_server, is_githubs_own
from touchstone.config.layers import Layer
from touchstone.config.merge import merge
from touchstone.config.schema import Settings
from touchstone.config.toml.document import Data, Document, array, table
from touchstone.config.toml.lines import Key
from touchstone.config.values import is_slug
from touchstone.core.catalog import DEFAULT_FORGE, list_hosted_forges
from touchstone.fleet.project.member import FRAGMENT_PATH
from touchstone.fleet.project.shared_files import Library


class SharedSettings:
    """Gives each member its layers, and notes what is wrong in `faults`."""

    def __init__(self, project: Document, library: Library) -> None:
        self.faults: list[Fault] = []
        self._project, self._library = project, library
        self._guessed: set[str] = set()
        self._defaults = self._checked(("defaults",), project.data.get("defaults"))
        self._loops = table(self._defaults.data.get("loop"))
        self._unused_loops = set(self._loops)
        self._share = self._layer((), _budget_share(project.data))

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
        return (defaults, overrides, identity, self._share) if self._share.data else (defaults, overrides, identity)

    def unused_loop_faults(self) -> Iterator[Fault]:
        """A loop that no member runs yet is still held to naming a real built-in brief."""
        unused = {"loop": {name: self._loops[name] for name in sorted(self._unused_loops)}}
        faults = broken_rules(unused, None)
        return (self._defaults.place(fault) for fault in faults if fault.code in ("unknown-brief", "unknown-pipeline"))

    def _checked(self, prefix: Key, data: object) -> Layer:
        """Checked alone too, since a stronger layer could hide a fault that the fragment would carry."""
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


def _budget_share(project: Data) -> Data:
    """Rounded down, to a cent or a token, so that the shares never add up to more than the whole."""
    members, share = max(len(table(project.get("member"))), 1), {}
    for unit, steps in (("usd", 100), ("tokens", 1)):
        whole = table(project.get("budget")).get(f"monthly_{unit}")
        if isinstance(whole, int | float) and 0 <= whole < math.inf:
            parts = int(Decimal(str(float(whole))) * steps // members)
            share[f"fleet_share_{unit}"] = parts if steps == 1 else parts / steps
    return {"budget": share} if share else {}
