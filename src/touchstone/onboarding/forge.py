"""The `[forge]` table of a new configuration: from the flags, else the checkout's origin, else a question."""

from urllib.parse import urlsplit

from touchstone.config.toml.document import Data
from touchstone.config.values import ServerUrl, Slug
from touchstone.forges.common.origin import GITHUB_URL, Origin, provider_at
from touchstone.onboarding.questions import Questions, given, one_of, reader_of

_OTHER_FORGES = ("gitlab.com", "bitbucket.org", "dev.azure.com", "ssh.dev.azure.com", "git.sr.ht")


def choose_forge(origin: Origin, provider: str | None, url: str | None, slug: str | None, questions: Questions) -> Data:
    url = given("--forge-url", url, reader_of(ServerUrl))
    slug = given("--slug", slug, reader_of(Slug))
    if provider is None and not (url and origin.provider == "local"):
        provider = origin.provider
    provider = provider or (url and provider_at(urlsplit(url).hostname or "")) or _ask_provider(origin, url, questions)
    if provider == "local" and url:
        questions.refuse("conflicting-keys", "--forge-url is for GitHub Enterprise and Gitea; leave it out")
    if provider in ("local", ""):
        return {"provider": provider, **({"slug": slug} if slug else {})}
    url = url or _server(origin, provider, questions)
    if provider == "gitea" and url == GITHUB_URL:
        questions.refuse("conflicting-keys", "that is GitHub, and not Gitea; name the Gitea server with --forge-url")
    slug = slug or origin.slug or _ask_slug(questions)
    return {"provider": provider, "slug": slug, **({} if url == GITHUB_URL else {"url": url})}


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
    example = GITHUB_URL if provider == "github" else "https://HOST"
    message = f"the origin does not give the server's web address; add it, as in --forge-url {example}"
    return questions.insist(f"{question}, such as {example}", reader_of(ServerUrl), message)


def _ask_slug(questions: Questions) -> str:
    message = "the origin does not name the repository; add --slug OWNER/NAME"
    return questions.insist("The repository there, as owner/name", reader_of(Slug), message)
