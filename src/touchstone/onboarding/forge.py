"""The `[forge]` table of a new configuration: from the flags, else the checkout's origin, else a question."""

from urllib.parse import urlsplit

from touchstone.config.toml.document import Data
from touchstone.config.values import ServerUrl, Slug
from touchstone.core.catalog import FORGES, HOSTED_FORGES, ForgeSpec, list_hosted_forges
from touchstone.forges.common.origin import Origin, provider_at
from touchstone.onboarding.questions import Questions, given, one_of, reader_of

_OTHER_FORGES = ("gitlab.com", "bitbucket.org", "dev.azure.com", "ssh.dev.azure.com", "git.sr.ht")


def choose_forge(origin: Origin, provider: str | None, url: str | None, slug: str | None, questions: Questions) -> Data:
    url = given("--forge-url", url, reader_of(ServerUrl))
    slug = given("--slug", slug, reader_of(Slug))
    if provider is None and not (url and origin.on_this_machine):
        provider = origin.provider
    provider = provider or (url and provider_at(urlsplit(url).hostname or "")) or _ask_provider(origin, url, questions)
    spec = FORGES.get(provider)
    if spec and not spec.hosted and url:
        servers = list_hosted_forges("{self_hosted_title}", " and ")
        questions.refuse("conflicting-keys", f"--forge-url is for {servers}; leave it out")
    if spec is None or not spec.hosted:
        return {"provider": provider, **({"slug": slug} if slug else {})}
    url = url or _server(origin, spec, questions)
    for other in FORGES.values():
        if url and url == other.default_url and other is not spec:
            fix = f"name the {spec.title} server with --forge-url"
            questions.refuse("conflicting-keys", f"that is {other.title}, and not {spec.title}; {fix}")
    slug = slug or origin.slug or _ask_slug(questions)
    return {"provider": provider, "slug": slug, **({} if url and url == spec.default_url else {"url": url})}


def _ask_provider(origin: Origin, url: str | None, questions: Questions) -> str:
    titles = list_hosted_forges("{title}")
    if _is_unsupported(origin) and not url:
        fix = f"name a copy on {titles} with --provider and --forge-url, or pass --provider local"
        questions.refuse("forge-unsupported", f"Touchstone cannot open pull requests on {origin.host}; {fix}")
        return ""
    place = url or origin.host
    more = "" if url or origin.server else ", and --forge-url https://HOST"
    servers, flags = list_hosted_forges("{self_hosted_title}"), list_hosted_forges("--provider {name}")
    return questions.insist(
        f"Is {place} {titles}? ({', '.join(HOSTED_FORGES)})",
        one_of(tuple(HOSTED_FORGES)),
        f"{place} could be {servers}; add {flags}{more}",
    )


def _server(origin: Origin, spec: ForgeSpec, questions: Questions) -> str:
    question = "The server's web address"
    if origin.server and not _is_unsupported(origin):
        guessed = origin.over_ssh and origin.provider is None
        return questions.ask(question, reader_of(ServerUrl), origin.server) if guessed else origin.server
    example = spec.default_url or "https://HOST"
    message = f"the origin does not give the server's web address; add it, as in --forge-url {example}"
    return questions.insist(f"{question}, such as {example}", reader_of(ServerUrl), message)


def _is_unsupported(origin: Origin) -> bool:
    """A host on the list stops being unsupported once a catalog row claims it."""
    return origin.provider is None and origin.host in _OTHER_FORGES


def _ask_slug(questions: Questions) -> str:
    message = "the origin does not name the repository; add --slug OWNER/NAME"
    return questions.insist("The repository there, as owner/name", reader_of(Slug), message)
