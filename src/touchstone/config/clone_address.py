"""Checks a fleet member's clone address against its forge settings."""

import re
from urllib.parse import unquote, urlsplit

from touchstone.config.checks.faults import quoted
from touchstone.config.toml.document import Data
from touchstone.config.values import split_web_address
from touchstone.core.catalog import DEFAULT_FORGE, FORGES, ForgeSpec

_SSH = re.compile(r"ssh://(?:[\w.-]+@)?([\w.-]+)(?::\d+)?/(.+)|(?:[\w.-]+@)?([\w.-]{2,}):(?!//)/?(.+)", re.ASCII)
_FORMS = 'write "https://host/owner/name.git" or "git@host:owner/name.git"'


def path_of(url: str) -> str:
    """The path of a repository on this machine, from its clone address."""
    return unquote(url.removeprefix("file://")) if url.startswith("file://") else url


def is_on_disk(url: str) -> bool:
    return url.startswith("file://") or not ("://" in url or _SSH.fullmatch(url))


def is_githubs_own(server: str) -> bool:
    """Whether GitHub itself runs the server. It is the default forge, so there `forge.provider` may be left out."""
    host = server.partition("://")[2].partition("/")[0].lower()
    return DEFAULT_FORGE.runs_on(host) or host == f"api.{DEFAULT_FORGE.default_hosts[0]}"


def implied_server(url: str, slug: str, forge: Data) -> str | None:
    """The value that the address gives `forge.url`, if it needs one. Raises ValueError if the two disagree."""
    spec = FORGES.get(str(forge.get("provider")), DEFAULT_FORGE)
    if not spec.hosted:
        if not is_on_disk(url):
            raise ValueError("the local forge is a bare repository on this machine; write its path")
        return None
    if is_on_disk(url):
        raise ValueError(f'this is not a clone address; {_FORMS}, or set forge.provider = "local"')
    server, named = _split(url, slug, spec)
    if named.lower() != slug.lower():
        raise ValueError(f"this is the address of {quoted(named)}, not of {quoted(slug)}; correct one of them")
    if isinstance(given := forge.get("url"), str):
        if not _is_same_server(server, given, over_ssh=bool(_SSH.fullmatch(url))):
            raise ValueError(f"this is on {server}, which is not forge.url; correct one of them")
        return None
    actual = next((each for each in FORGES.values() if urlsplit(server).hostname in each.default_hosts), None)
    if actual and actual is not spec:
        raise ValueError(f'this is on {actual.title}, but forge.provider is "{spec.name}"; correct one of them')
    return None if actual else server


def _split(url: str, slug: str, spec: ForgeSpec) -> tuple[str, str]:
    """The server's web address, and the repository. Only `slug` tells a subgroup from a path that a server is under."""
    if ssh := _SSH.fullmatch(url):
        root, path = f"https://{ssh[1] or ssh[3]}", ssh[2] or ssh[4]
    elif url.lower().startswith(("http://", "https://")):
        parts = split_web_address(url)
        root, path = f"{parts.scheme}://{parts.netloc}", parts.path
    else:
        raise ValueError(f"this is not a clone address; {_FORMS}")
    folders = path.strip("/").removesuffix(".git").split("/")
    is_whole = spec.nests_groups and (ssh or urlsplit(root).hostname in spec.default_hosts)
    start = 0 if is_whole else -len(slug.split("/"))
    return "/".join([root.lower(), *folders[:start]]), "/".join(folders[start:])


def _is_same_server(server: str, given: str, *, over_ssh: bool) -> bool:
    try:
        parts = split_web_address(given)
    except ValueError:
        return True  # It is reported once, at forge.url.
    if over_ssh:
        return parts.hostname == urlsplit(server).hostname
    return given.rstrip("/").lower() == server.lower()
