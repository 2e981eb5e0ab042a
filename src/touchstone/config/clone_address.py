"""A member's clone address, and the forge that it implies."""

import re
from urllib.parse import urlsplit

from touchstone.config.checks.faults import quoted
from touchstone.config.toml.document import Data
from touchstone.config.values import split_web_address

_SSH = re.compile(r"ssh://(?:[\w.-]+@)?([\w.-]+)(?::\d+)?/(.+)|(?:[\w.-]+@)?([\w.-]{2,}):(?!//)/?(.+)", re.ASCII)
_GITHUB_HOSTS = ("github.com", "www.github.com", "ssh.github.com")
_FORMS = 'write "https://host/owner/name.git" or "git@host:owner/name.git"'


def is_on_disk(url: str) -> bool:
    return url.startswith("file://") or not ("://" in url or _SSH.fullmatch(url))


def is_githubs_own(server: str) -> bool:
    host = server.partition("://")[2].partition("/")[0].lower()
    return host in (*_GITHUB_HOSTS, "api.github.com") or host.endswith(".ghe.com")


def implied_server(url: str, slug: str, forge: Data) -> str | None:
    """The `forge.url` that `forge` lacks, if any. A ValueError says how the address disagrees."""
    provider = forge.get("provider", "github")
    if provider == "local":
        if not is_on_disk(url):
            raise ValueError("the local forge is a bare repository on this machine; write its path")
        return None
    if is_on_disk(url):
        raise ValueError(f'this is not a clone address; {_FORMS}, or set forge.provider = "local"')
    server, named = _split(url)
    if named.lower() != slug.lower():
        raise ValueError(f"this is the address of {quoted(named)}, not of {quoted(slug)}; correct one of them")
    if isinstance(given := forge.get("url"), str):
        if not _is_same_server(server, given, over_ssh=bool(_SSH.fullmatch(url))):
            raise ValueError(f"this is on {server}, which is not forge.url; correct one of them")
        return None
    if urlsplit(server).hostname not in _GITHUB_HOSTS:
        return server
    if provider == "gitea":
        raise ValueError('this is on GitHub, but forge.provider is "gitea"; correct one of them')
    return None


def _split(url: str) -> tuple[str, str]:
    """The server's web address, and the slug."""
    if ssh := _SSH.fullmatch(url):
        root, path = f"https://{ssh[1] or ssh[3]}", ssh[2] or ssh[4]
    elif url.lower().startswith(("http://", "https://")):
        parts = split_web_address(url)
        root, path = f"{parts.scheme}://{parts.netloc}", parts.path
    else:
        raise ValueError(f"this is not a clone address; {_FORMS}")
    folders = path.strip("/").removesuffix(".git").split("/")
    return "/".join([root.lower(), *folders[:-2]]), "/".join(folders[-2:])


def _is_same_server(server: str, given: str, *, over_ssh: bool) -> bool:
    try:
        parts = split_web_address(given)
    except ValueError:
        return True  # It is reported once, at forge.url.
    if over_ssh:
        return parts.hostname == urlsplit(server).hostname
    return given.rstrip("/").lower() == server.lower()
