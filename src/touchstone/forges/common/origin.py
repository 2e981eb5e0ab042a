"""The forge and the repository that a checkout's origin implies. No server is asked."""

import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from touchstone.config.values import is_slug
from touchstone.system.git import Git, origin_url

GITHUB_URL = "https://github.com"
# `github.com-work` is the usual name of an SSH alias for a second account, and can be no real host's.
_ON_GITHUB = re.compile(r"(www\.|ssh\.)?github\.com([-_][\w-]+)?")
_GITEA_HOSTS = ("gitea.com", "codeberg.org")
_URL = re.compile(r"([a-z][a-z+]*)://(?:.*@)?([^/@]+)(/[^@?#]*)?([?#].*)?", re.IGNORECASE)
_SCP = re.compile(r"(?:[^/]*@)?(\[[^/\]]+\]|[^/:@]+):(?!//)([^@]*)")


@dataclass(frozen=True)
class Origin:
    """What is None could not be told. Over SSH, `server` is a guess."""

    host: str
    provider: str | None = None
    server: str | None = None
    slug: str | None = None
    over_ssh: bool = False


def find_origin(checkout: Path) -> Origin:
    remotes = Git(checkout).text("remote").split()
    only = Git(checkout).optional("config", "--get", f"remote.{remotes[0]}.url") if len(remotes) == 1 else None
    return read_origin(origin_url(checkout) or only or "")


def read_origin(address: str) -> Origin:
    """The user name and password are dropped here, so that nothing later can write or show them."""
    address = address.strip()
    if address.startswith("file://") or not re.match("[^/]+:", address):
        return Origin("this machine", "local")
    if url := _URL.fullmatch(address):
        scheme, place, path = url[1].lower(), url[2].lower(), unquote(url[3] or "")
    elif scp := _SCP.fullmatch(address):
        scheme, place, path = "ssh", scp[1].lower(), scp[2]
    else:
        return Origin("an unknown host")
    host = re.sub(r":\d*$", "", place)
    folders = [name for name in path.rstrip("/").removesuffix(".git").split("/") if name]
    slug = "/".join(folders[-2:]) if is_slug("/".join(folders[-2:])) else None
    if _ON_GITHUB.fullmatch(host):
        return Origin("github.com", "github", GITHUB_URL, slug)
    if scheme in ("http", "https"):
        return Origin(host, provider_at(host), "/".join([f"{scheme}://{place}", *folders[:-2]]), slug)
    # An SSH port or path says nothing of the web server's, and a name without a dot is probably an alias.
    return Origin(host, provider_at(host), f"https://{host}" if "." in host else None, slug, over_ssh=True)


def provider_at(host: str) -> str | None:
    if _ON_GITHUB.fullmatch(host) or host.endswith(".ghe.com"):
        return "github"
    return "gitea" if host in _GITEA_HOSTS else None
