"""Decides where an address that a repository names may lead, and whether the forge's token goes there."""

import posixpath
import re
from dataclasses import replace
from pathlib import Path
from urllib.parse import urljoin

from touchstone.system.git import Remote

_HOST = r"(?P<host>[a-z0-9][a-z0-9.-]*|\[[0-9a-f:]+\])"
_URL = re.compile(rf"(?P<scheme>[a-z+]+)://(?:[^/@]*@)?{_HOST}(?::(?P<port>\d{{1,5}}))?/(?P<path>[^?#\\]*)", re.I)
_SCP = re.compile(rf"(?:\w[\w.-]*@)?{_HOST}:(?![:-]|//)/?(?P<path>[^?#\\]+)", re.I)
_PORTS = {"http": 80, "https": 443}
_OVER_HTTPS_INSTEAD = ("ssh", "git", "git+ssh", "ssh+git")


class Unavailable(Exception):
    """Why something cannot be fetched."""


def is_local(remote: Remote) -> bool:
    return remote.url.startswith("/")


def remote_for(address: str, parent: Remote, forge: Remote) -> Remote:
    """The remote for an address in the repository at `parent`, which is `forge` or one of its submodules."""
    if not address.isprintable():
        raise Unavailable("its address has a control character")
    if address.startswith(("./", "../")):
        local = posixpath.normpath(f"{parent.url}/{address}")
        address = local if is_local(parent) else urljoin(f"{parent.url}/", address)
    if (path := address.removeprefix("file://")).startswith("/"):
        return _on_this_machine(path, parent)
    named = _URL.fullmatch(address) or _SCP.fullmatch(address)
    scheme = named.groupdict().get("scheme", "ssh").lower() if named else ""
    if not named or scheme not in (*_PORTS, *_OVER_HTTPS_INSTEAD):
        raise Unavailable("its address is not an HTTPS, SSH or relative one")
    own, path = _URL.fullmatch(forge.url), posixpath.normpath(f"/{named['path'].lstrip('/')}").replace(" ", "%20")
    if scheme in _PORTS:
        url = f"{scheme}://{named['host']}{':' + named['port'] if named['port'] else ''}{path}"
    elif own and own["host"].lower() == named["host"].lower():
        url = _root(forge) + path
    else:
        url = f"https://{named['host']}{path}"
    if is_on(forge, url):
        return replace(forge, url=url, may_push=False)
    if url.startswith("http:") and parent.url.startswith("https:"):
        url = f"https:{url.removeprefix('http:')}"
    return Remote(url, may_push=False)


def is_on(forge: Remote, url: str) -> bool:
    """Whether the address has the forge's scheme, host and port, and is under the path that the forge is served at."""
    own, named = _URL.fullmatch(f"{_root(forge)}/"), _URL.fullmatch(url)
    if not (own and named and _origin(own) == _origin(named)):
        return False
    return named["path"].startswith(own["path"]) and not re.search(r"%2e|(?:^|/)\.\.(?:/|$)", named["path"], re.I)


def _on_this_machine(path: str, parent: Remote) -> Remote:
    if not is_local(parent):
        raise Unavailable("its address is a path on this machine, which only a repository on the local forge may name")
    bare = next((each for each in (path, f"{path}.git") if Path(each, "objects").is_dir()), None)
    if bare is None or Path(bare).resolve().name == ".git":
        raise Unavailable(f"{path} is not a bare repository")
    return Remote(bare, may_push=False)


def _root(forge: Remote) -> str:
    return forge.site or forge.url.rsplit("/", 2)[0]


def _origin(url: re.Match[str]) -> tuple[str, str, int | None]:
    scheme = url["scheme"].lower()
    return scheme, url["host"].lower(), int(url["port"]) if url["port"] else _PORTS.get(scheme)
