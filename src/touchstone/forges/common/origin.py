"""The `[forge]` table that a checkout's origin implies. No server is asked."""

import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

from touchstone.config.toml.document import Data
from touchstone.config.values import ServerUrl, Slug, is_slug
from touchstone.onboarding.questions import Questions, given, one_of, reader_of
from touchstone.system.git import Git, origin_url

_GITHUB = "https://github.com"
# `github.com-work` is the usual name of an SSH alias for a second account, and can be no real host's.
_ON_GITHUB = re.compile(r"(www\.|ssh\.)?github\.com([-_][\w-]+)?")
_GITEA_HOSTS = ("gitea.com", "codeberg.org")
_OTHER_FORGES = ("gitlab.com", "bitbucket.org", "dev.azure.com", "ssh.dev.azure.com", "git.sr.ht")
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
        return Origin("github.com", "github", _GITHUB, slug)
    if scheme in ("http", "https"):
        return Origin(host, _provider_at(host), "/".join([f"{scheme}://{place}", *folders[:-2]]), slug)
    # An SSH port or path says nothing of the web server's, and a name without a dot is probably an alias.
    return Origin(host, _provider_at(host), f"https://{host}" if "." in host else None, slug, over_ssh=True)


def choose_forge(origin: Origin, provider: str | None, url: str | None, slug: str | None, questions: Questions) -> Data:
    url = given("--forge-url", url, reader_of(ServerUrl))
    slug = given("--slug", slug, reader_of(Slug))
    if provider is None and not (url and origin.provider == "local"):
        provider = origin.provider
    provider = provider or (url and _provider_at(urlsplit(url).hostname or "")) or _ask_provider(origin, url, questions)
    if provider == "local" and url:
        questions.refuse("conflicting-keys", "--forge-url is for GitHub Enterprise and Gitea; leave it out")
    if provider in ("local", ""):
        return {"provider": provider, **({"slug": slug} if slug else {})}
    url = url or _server(origin, provider, questions)
    if provider == "gitea" and url == _GITHUB:
        questions.refuse("conflicting-keys", "that is GitHub, and not Gitea; name the Gitea server with --forge-url")
    slug = slug or origin.slug or _ask_slug(questions)
    return {"provider": provider, "slug": slug, **({} if url == _GITHUB else {"url": url})}


def _provider_at(host: str) -> str | None:
    if _ON_GITHUB.fullmatch(host) or host.endswith(".ghe.com"):
        return "github"
    return "gitea" if host in _GITEA_HOSTS else None


def _ask_provider(origin: Origin, url: str | None, questions: Questions) -> str:
    if origin.host in _OTHER_FORGES and not url:
        fix = "name a copy on GitHub or Gitea with --provider and --forge-url, or pass --provider local"
        questions.refuse("forge-unsupported", f"Touchstone cannot open pull requests on {origin.host}; {fix}")
        return ""
    place = url or origin.host
    more = "" if url or origin.server else ", and --forge-url https://HOST"
    return questions.insist(
        f"Is {place} GitHub or Gitea? (github, gitea)",
        one_of(("github", "gitea")),
        f"{place} could be GitHub Enterprise or Gitea; add --provider github or --provider gitea{more}",
    )


def _server(origin: Origin, provider: str, questions: Questions) -> str:
    question = "The server's web address"
    if origin.server and origin.host not in _OTHER_FORGES:
        guessed = origin.over_ssh and origin.provider is None
        return questions.ask(question, reader_of(ServerUrl), origin.server) if guessed else origin.server
    example = _GITHUB if provider == "github" else "https://HOST"
    message = f"the origin does not give the server's web address; add it, as in --forge-url {example}"
    return questions.insist(f"{question}, such as {example}", reader_of(ServerUrl), message)


def _ask_slug(questions: Questions) -> str:
    message = "the origin does not name the repository; add --slug OWNER/NAME"
    return questions.insist("The repository there, as owner/name", reader_of(Slug), message)
