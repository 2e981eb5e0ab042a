"""Finds repositories to add to a fleet: in a folder of checkouts, at an address, or in a forge's organization.

A `hint` is a `[forge]` table, from the flags or the project file, that supplies what an address does not show.
"""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from touchstone.config.schema import ForgeSettings
from touchstone.config.toml.document import Data
from touchstone.config.values import is_slug
from touchstone.core.catalog import DEFAULT_FORGE, FORGES, LOCAL_FORGE, list_hosted_forges
from touchstone.core.errors import UsageError
from touchstone.forges.common.origin import Origin, find_origin, provider_at, read_origin
from touchstone.forges.connect import repositories_of

_DEFAULT_SERVER = {"provider": DEFAULT_FORGE.name, "url": DEFAULT_FORGE.default_url}
_DEEPEST = 3


@dataclass(frozen=True)
class Found:
    """A repository to add. `place` holds its `path` or `url` key, and `forge` its `[forge]` table."""

    slug: str
    place: Data
    forge: Data

    def entry(self, default_forge: Data) -> Data:
        """Its `[member]` table, which overrides only the keys that differ from `[defaults.forge]`."""
        # On any other server the provider is written out, since loading a project warns when it has to guess.
        implied = _DEFAULT_SERVER if self.forge.get("url") == DEFAULT_FORGE.default_url else {}
        differences = {key: value for key, value in self.forge.items() if value != (implied | default_forge).get(key)}
        return self.place | ({"overrides": {"forge": differences}} if differences else {})


def checkouts_in(folder: Path, depth: int = _DEEPEST) -> Iterator[Path]:
    if (folder / ".git").exists() and depth < _DEEPEST:
        yield folder
    elif depth:
        for child in sorted(folder.iterdir()):
            if child.is_dir() and not child.name.startswith(".") and os.access(child, os.R_OK | os.X_OK):
                yield from checkouts_in(child, depth - 1)


def from_checkout(checkout: Path, project_folder: Path, hint: Data, slug: str | None = None) -> Found:
    origin = _as_hinted(find_origin(checkout), hint)
    local_slug = f"local/{checkout.resolve().name}" if origin.on_this_machine else None
    place = {"path": os.path.relpath(checkout.resolve(), project_folder.resolve())}
    return Found(_slug(slug or origin.slug or local_slug, str(checkout)), place, _forge(origin, hint, str(checkout)))


def from_address(address: str, hint: Data, slug: str | None = None) -> Found:
    """`owner/name` is a repository on the fleet's own forge. A password in an address is never written down."""
    spec = FORGES.get(str(hint.get("provider")), DEFAULT_FORGE)
    if is_slug(address) and spec.hosted and (spec.nests_groups or address.count("/") == 1):
        address = f"{server_of(hint)['url'].rstrip('/')}/{address}.git"
    origin = _as_hinted(read_origin(address), hint)
    if origin.on_this_machine:
        if not Path(address, "HEAD").is_file():
            raise UsageError("member-unknown", f'"{address}" is neither a checkout, a clone address nor owner/name')
        bare = Path(address).resolve()
        return Found(_slug(slug or f"local/{bare.stem}", address), {"url": str(bare)}, {"provider": LOCAL_FORGE.name})
    forge, name = _forge(origin, hint, origin.host), _slug(slug or origin.slug, origin.host)
    return Found(name, {"url": f"{forge['url']}/{name}.git"}, forge)


def in_organization(owner: str, hint: Data) -> list[Found]:
    forge = server_of(hint)
    return [from_address(slug, forge) for slug in repositories_of(ForgeSettings.model_validate(forge), owner).usable]


def server_of(hint: Data) -> Data:
    """The `provider` and `url` of the server that the hint means. Raises if it means none."""
    known = provider_at(urlsplit(hint.get("url", "")).hostname or "")
    forge = _with_default_url({"provider": known or DEFAULT_FORGE.name} | hint)
    if not FORGES.get(str(forge["provider"]), LOCAL_FORGE).hosted:
        raise UsageError("forge-unknown", f"the fleet names no server; add {list_hosted_forges('--provider {name}')}")
    if "url" not in forge:
        title = FORGES[forge["provider"]].title
        raise UsageError("bad-arguments", f"{title} needs its address; add --forge-url https://HOST")
    return {"provider": forge["provider"], "url": forge["url"]}


def combined_hint(default_forge: Data, flags: Data) -> Data:
    """`[defaults.forge]` with the flags applied. If they name another provider, the defaults are not used."""
    if "provider" not in flags:
        return _with_default_url(default_forge) | flags
    return default_forge | flags if flags["provider"] == default_forge.get("provider", DEFAULT_FORGE.name) else flags


def _with_default_url(default_forge: Data) -> Data:
    """`[defaults.forge]`, with the provider's default server as its `url` if it has none."""
    spec = FORGES.get(str(default_forge.get("provider", DEFAULT_FORGE.name)))
    return ({"url": spec.default_url} if spec and spec.default_url else {}) | default_forge


def _as_hinted(origin: Origin, hint: Data) -> Origin:
    spec = FORGES.get(str(hint.get("provider")), DEFAULT_FORGE)
    return origin if origin.provider else origin.on(spec, hint.get("url"))


def _slug(slug: str | None, subject: str) -> str:
    if slug is None or not is_slug(slug):
        raise UsageError("member-unnamed", f"{subject} does not give an owner/name; add it with `fleet add --slug`")
    return slug


def _forge(origin: Origin, hint: Data, subject: str) -> Data:
    """The `[forge]` table for an origin. `hint` gives an unknown server's provider, and an SSH host's web address."""
    if origin.on_this_machine:
        return {"provider": LOCAL_FORGE.name}
    # The provider decides which token is sent, so one that was given for a server is not applied to another.
    hinted = hint.get("provider", DEFAULT_FORGE.name if "url" in hint else None)
    provider = origin.provider or (hinted if _may_be_at(origin, hint.get("url")) else None)
    guessed = origin.over_ssh and origin.provider is None and origin.host in hint.get("url", "")
    url = hint["url"].rstrip("/") if guessed else origin.server
    if provider is None or not FORGES.get(str(provider), DEFAULT_FORGE).hosted or url is None:
        fix = f"add {list_hosted_forges('--provider {name}')}, and --forge-url https://HOST"
        raise UsageError("forge-unknown", f"cannot tell which forge {subject} is on; {fix}")
    return {"provider": provider, "url": url}


def _may_be_at(origin: Origin, server: str | None) -> bool:
    if server is None:
        return True
    is_alias = origin.over_ssh and "." not in origin.host
    return origin.host in server if is_alias else origin.host.strip("[]") == urlsplit(server).hostname
