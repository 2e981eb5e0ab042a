"""Works out the forge and the repository from a clone address, without contacting any server."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import unquote, urlsplit

from touchstone.config.values import is_slug
from touchstone.core.catalog import FORGES, LOCAL_FORGE, ForgeSpec
from touchstone.system.gitpython import open_git

# `github.com-work` is the usual name of an SSH alias for a second account, and can be no real host's.
_ALIAS_SUFFIX = re.compile(r"[-_][\w-]+$")
_URL = re.compile(r"([a-z][a-z+]*)://(?:.*@)?([^/@]+)(/[^@?#]*)?([?#].*)?", re.IGNORECASE)
_SCP = re.compile(r"(?:[^/]*@)?(\[[^/\]]+\]|[^/:@]+):(?!//)([^@]*)")


@dataclass(frozen=True)
class Origin:
    """A parsed clone address. A field is None if the address does not show it. Over SSH, `server` is a guess."""

    host: str
    provider: str | None = None
    server: str | None = None
    slug: str | None = None
    over_ssh: bool = False
    path: str = field(default="", compare=False)

    def on(self, spec: ForgeSpec, server: str | None = None) -> "Origin":
        """As that forge reads it. Where groups nest, the whole path is the slug, but for a path that `server` has."""
        if not spec.nests_groups or not self.path:
            return self
        prefix = "" if self.over_ssh or not server else urlsplit(server).path.strip("/")
        prefix = prefix if self.path.lower().startswith(f"{prefix.lower()}/") else ""
        slug = self.path[len(prefix) :].lstrip("/")
        root = self.server and urlsplit(self.server)._replace(path=prefix).geturl()
        return replace(self, server=root, slug=slug if is_slug(slug) else None)

    @property
    def on_this_machine(self) -> bool:
        return self.provider is not None and not FORGES[self.provider].hosted


def find_origin(checkout: Path) -> Origin:
    """Reads the remote called `origin`, or else the checkout's only remote."""
    with open_git(checkout) as git:
        remotes = git.remote().split()
        name = remotes[0] if len(remotes) == 1 else "origin"
        return read_origin(git.config("--get", f"remote.{name}.url", with_exceptions=False))


def read_origin(address: str) -> Origin:
    """The user name and password are dropped here, so that nothing later can write or show them."""
    address = address.strip()
    if address.startswith("file://") or not re.match("[^/]+:", address):
        return Origin("this machine", LOCAL_FORGE.name)
    if url := _URL.fullmatch(address):
        scheme, place, path = url[1].lower(), url[2].lower(), unquote(url[3] or "")
    elif scp := _SCP.fullmatch(address):
        scheme, place, path = "ssh", scp[1].lower(), scp[2]
    else:
        return Origin("an unknown host")
    host = re.sub(r":\d*$", "", place)
    folders = [name for name in path.rstrip("/").removesuffix(".git").split("/") if name]
    slug = "/".join(folders[-2:]) if is_slug("/".join(folders[-2:])) else None
    path = "/".join(folders)
    if spec := _default_server_at(host):
        return Origin(spec.default_hosts[0], spec.name, spec.default_url, slug, path=path).on(spec)
    if scheme in ("http", "https"):
        return Origin(host, provider_at(host), "/".join([f"{scheme}://{place}", *folders[:-2]]), slug, path=path)
    # An SSH port or path says nothing of the web server's, and a name without a dot is probably an alias.
    return Origin(host, provider_at(host), f"https://{host}" if "." in host else None, slug, over_ssh=True, path=path)


def provider_at(host: str) -> str | None:
    spec = _default_server_at(host) or next((each for each in FORGES.values() if each.runs_on(host)), None)
    return spec.name if spec else None


def _default_server_at(host: str) -> ForgeSpec | None:
    return next((spec for spec in FORGES.values() if _ALIAS_SUFFIX.sub("", host) in spec.default_hosts), None)
