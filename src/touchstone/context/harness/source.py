"""Where an external harness is fetched from. A registered checkout only names the remote, and is only read."""

import logging
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from touchstone.config.clone_address import is_on_disk
from touchstone.config.harnesses import registered_checkout
from touchstone.config.schema import ForgeSettings
from touchstone.core.container import LOCAL_HARNESS, in_container
from touchstone.core.errors import Blocked, TouchstoneError, Transient
from touchstone.state.repository import Repository
from touchstone.system.git import Git, Remote, path_of, work_tree_root

log = logging.getLogger(__name__)
RemoteOf = Callable[[str | None], Remote]
"""Gives the git address, with its credential, of another repository on the forge; with no slug, of our own."""


class HarnessSource(NamedTuple):
    """`refs` are what `harness.ref` may mean on the remote, likeliest first."""

    remote: Remote
    refs: tuple[str, ...]


def find_source(repository: Repository, slug: str, ref: str, remote_of: RemoteOf) -> HarnessSource:
    forge = repository.forge_settings
    checkout = None if in_container() else registered_checkout(slug)
    if checkout is None:
        remote = (
            _on_server(forge, slug, remote_of) if forge.spec.hosted else _on_local_forge(repository, slug, remote_of)
        )
        return HarnessSource(remote, _meanings(ref, "origin"))
    remotes = remotes_of(checkout)
    first = ref.removeprefix("refs/remotes/").partition("/")[0]
    name = first if first in remotes and "/" in ref else "origin"
    if name not in remotes or not is_address_of(remotes[name], slug):
        fix = f"register a clone of it with `touchstone harness register {slug} --path FOLDER`"
        raise Blocked("harness-identity-mismatch", f'the remote "{name}" of {checkout} is not {slug}; {fix}')
    return HarnessSource(_at_address(remotes[name], checkout, forge, slug, remote_of), _meanings(ref, name))


def remotes_of(checkout: Path) -> dict[str, str]:
    if work_tree_root(checkout) != checkout.resolve():
        message = f"{checkout} is not the top of a git checkout; register a clone of the harness"
        raise Blocked("harness-checkout-missing", message)
    listing = Git(checkout).optional("config", "--get-regexp", r"^remote\..*\.url$") or ""
    rows = (row.partition(" ") for row in reversed(listing.splitlines()))
    return {key.removeprefix("remote.").removesuffix(".url"): url for key, _, url in rows}


def is_address_of(url: str, slug: str) -> bool:
    return "/".join(re.split("[/:]", url.rstrip("/").removesuffix(".git"))[-2:]).lower() == slug.lower()


def beside_origin(origin: Path, slug: str) -> Path:
    """The local forge keeps its repositories side by side, or in a folder for each owner."""
    places = (origin.parent.parent / f"{slug}.git", origin.parent / f"{slug.partition('/')[2]}.git")
    for place in places:
        if place.is_dir():
            return place
    message = f"the harness {slug} is not on the local forge; put its bare repository at {places[1]} or {places[0]}"
    raise Blocked("harness-source-missing", message)


def _meanings(ref: str, remote: str) -> tuple[str, ...]:
    name = ref.removeprefix("refs/remotes/")
    short = name.removeprefix(f"{remote}/")
    if short == "HEAD" or short.startswith("refs/"):
        return (short,)
    # As in git, a tag wins over a branch of the same name.
    return (f"refs/tags/{short}", f"refs/heads/{short}") if short == name else (f"refs/heads/{short}",)


def _on_local_forge(repository: Repository, slug: str, remote_of: RemoteOf) -> Remote:
    if in_container() and Path(LOCAL_HARNESS).is_dir():
        return Remote(LOCAL_HARNESS)
    if in_container() or repository.checkout is None:
        fix = "run `touchstone sync --compose` again" if in_container() else "register a clone of it"
        raise Blocked("harness-source-missing", f"the harness {slug} is out of reach; {fix}")
    return Remote(str(beside_origin(Path(remote_of(None).url), slug)))


def _on_server(forge: ForgeSettings, slug: str, remote_of: RemoteOf) -> Remote:
    try:
        return remote_of(slug)
    except Transient:
        raise
    except TouchstoneError as error:
        log.info("the harness %s is fetched without a token, which works if it is public: %s", slug, error)
        return Remote(f"{_server(forge)}/{slug}.git")


def _at_address(url: str, checkout: Path, forge: ForgeSettings, slug: str, remote_of: RemoteOf) -> Remote:
    """The forge's token goes to the forge alone, and a password in the address goes nowhere."""
    if is_on_disk(url):
        return Remote(os.path.normpath(checkout / path_of(url)))
    over_web = url.lower().startswith(("http://", "https://"))
    parts, ours = urlsplit(url if "://" in url else f"ssh://{url.replace(':', '/', 1)}"), urlsplit(_server(forge))
    if forge.spec.hosted and parts.hostname == ours.hostname and (not over_web or parts.port == ours.port):
        return _on_server(forge, slug, remote_of)
    return Remote(parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl() if over_web else url)


def _server(forge: ForgeSettings) -> str:
    return re.sub(r"/api/v[13]$", "", forge.url or "https://github.com")
