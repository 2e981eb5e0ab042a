"""Where a GitHub server's APIs are, and the headers that they want."""

from collections.abc import Callable, Mapping

from touchstone.config.schema import ForgeSettings
from touchstone.core.catalog import FORGES
from touchstone.forges.common import hosted
from touchstone.forges.common.api import Api
from touchstone.system import http, process, secrets

SPEC = FORGES["github"]
_GH_SECONDS = 20
_GH_VARIABLES = ("PATH", "HOME", "GH_CONFIG_DIR", "XDG_CONFIG_HOME")
_KEYRING_VARIABLES = ("XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS")
HEADERS = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}


def site_of(settings: ForgeSettings) -> str:
    url = settings.server_url.rstrip("/").removesuffix("/api/v3")
    return SPEC.default_url if hosted.host_of(url) in ("github.com", "www.github.com", "api.github.com") else url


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


def find_token(host: str) -> str:
    """The token in the environment, or else the one that the `gh` program has for this host."""
    return hosted.checked_token(SPEC, secrets.read_secret(SPEC.token_variable) or _ask_gh(host), host)


def _ask_gh(host: str) -> str | None:
    environment = process.inherited(*_GH_VARIABLES, *_KEYRING_VARIABLES)
    try:
        done = process.run(["gh", "auth", "token", "--hostname", host], env=environment, timeout=_GH_SECONDS)
    except OSError:
        return None
    token = done.stdout.decode(errors="replace").strip()
    return secrets.remember(token) if done.ok and token else None


def signed(token: str) -> dict[str, str]:
    return {**HEADERS, "Authorization": f"Bearer {token}"}
