"""Finds members: in a folder of checkouts, at an address, or in a forge's organization."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from touchstone.config.schema import ForgeSettings
from touchstone.config.toml.document import Data
from touchstone.config.values import is_slug
from touchstone.core.errors import UsageError
from touchstone.forges.common.origin import Origin, find_origin, read_origin
from touchstone.forges.owners import repositories_of

_GITHUB = "https://github.com"
_DEEPEST = 3


@dataclass(frozen=True)
class Found:
    slug: str
    place: Data
    forge: Data

    def entry(self, default_forge: Data) -> Data:
        """Its table in a project whose `[defaults.forge]` is `default_forge`."""
        # On any other server an unstated provider is a guess, which loading warns of.
        implied = {"provider": "github" if self.forge.get("url") == _GITHUB else None, "url": _GITHUB}
        differences = {key: value for key, value in self.forge.items() if value != default_forge.get(key, implied[key])}
        return self.place | ({"overrides": {"forge": differences}} if differences else {})


def checkouts_in(folder: Path, depth: int = _DEEPEST) -> Iterator[Path]:
    if (folder / ".git").exists() and depth < _DEEPEST:
        yield folder
    elif depth:
        for child in sorted(folder.iterdir()):
            if child.is_dir() and not child.name.startswith(".") and os.access(child, os.R_OK | os.X_OK):
                yield from checkouts_in(child, depth - 1)


def from_checkout(checkout: Path, project_folder: Path, hint: Data, slug: str | None = None) -> Found:
    origin = find_origin(checkout)
    local_slug = f"local/{checkout.resolve().name}" if origin.provider == "local" else None
    place = {"path": os.path.relpath(checkout.resolve(), project_folder.resolve())}
    return Found(_slug(slug or origin.slug or local_slug, str(checkout)), place, _forge(origin, hint, str(checkout)))


def from_address(address: str, hint: Data, slug: str | None = None) -> Found:
    """`owner/name` is a repository on the fleet's own forge. A password in an address is never written down."""
    if is_slug(address) and hint.get("provider") != "local":
        address = f"{hint.get('url', _GITHUB).rstrip('/')}/{address}.git"
    origin = read_origin(address)
    if origin.provider == "local":
        if not Path(address, "HEAD").is_file():
            raise UsageError("member-unknown", f'"{address}" is neither a checkout, a clone address nor owner/name')
        bare = Path(address).resolve()
        return Found(_slug(slug or f"local/{bare.stem}", address), {"url": str(bare)}, {"provider": "local"})
    forge, name = _forge(origin, hint, origin.host), _slug(slug or origin.slug, origin.host)
    return Found(name, {"url": f"{forge['url']}/{name}.git"}, forge)


def in_organization(owner: str, hint: Data) -> list[Found]:
    forge = {"provider": "github", "url": _GITHUB} | hint
    return [from_address(slug, forge) for slug in repositories_of(ForgeSettings.model_validate(forge), owner)]


def fleets_server(default_forge: Data) -> Data:
    """`[defaults.forge]` as a hint. With no address, GitHub means github.com."""
    return ({"url": _GITHUB} if default_forge.get("provider", "github") == "github" else {}) | default_forge


def _slug(slug: str | None, subject: str) -> str:
    if slug is None or not is_slug(slug):
        raise UsageError("member-unnamed", f"{subject} does not give an owner/name; add it with `fleet add --slug`")
    return slug


def _forge(origin: Origin, hint: Data, subject: str) -> Data:
    """`hint` settles what the address cannot: the kind of an unknown server, and its web address behind SSH."""
    if origin.provider == "local":
        return {"provider": "local"}
    # The provider decides which token is sent, so one that was given for a server is not applied to another.
    hinted = hint.get("provider", "github" if "url" in hint else None) if _may_be_at(origin, hint.get("url")) else None
    provider = origin.provider or hinted
    guessed = origin.over_ssh and origin.provider is None and origin.host in hint.get("url", "")
    url = hint["url"].rstrip("/") if guessed else origin.server
    if provider in (None, "local") or url is None:
        fix = "add --provider github or --provider gitea, and --forge-url https://HOST"
        raise UsageError("forge-unknown", f"cannot tell which forge {subject} is on; {fix}")
    return {"provider": provider, "url": url}


def _may_be_at(origin: Origin, server: str | None) -> bool:
    if server is None:
        return True
    is_alias = origin.over_ssh and "." not in origin.host
    return origin.host in server if is_alias else origin.host.strip("[]") == urlsplit(server).hostname
