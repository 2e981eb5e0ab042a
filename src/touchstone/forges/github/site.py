"""Where a GitHub server's APIs are, and the headers that they want."""

from collections.abc import Callable, Mapping

from touchstone.config.schema import ForgeSettings
from touchstone.forges.common import hosted
from touchstone.forges.common.api import Api
from touchstone.system import http

HEADERS = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}


def site_of(settings: ForgeSettings) -> str:
    url = (settings.url or "https://github.com").rstrip("/").removesuffix("/api/v3")
    return "https://github.com" if hosted.host_of(url) in ("github.com", "www.github.com", "api.github.com") else url


def api_roots(url: str) -> tuple[str, str]:
    """Where the REST paths and `/graphql` start."""
    host = hosted.host_of(url)
    if host == "github.com" or host.endswith(".ghe.com"):
        return f"https://api.{host}", f"https://api.{host}"
    return f"{url}/api/v3", f"{url}/api"


def rest_api(
    root: str, token: Callable[[], str], fixes: Mapping[int, str], renew: Callable[[], None] | None = None
) -> Api:
    """`token` is asked before each request, and `renew` is called on a 401."""
    return Api(http.Server(lambda: signed(token()), renew), root, {"per_page": 100}, fixes)


def signed(token: str) -> dict[str, str]:
    return {**HEADERS, "Authorization": f"Bearer {token}"}
