"""The registries that the configuration and the runner's environment name, and where each token may be sent."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from touchstone.config.schema import ForgeSettings, RegistrySettings, Settings
from touchstone.core.catalog import APIS, APP_VARIABLES, FORGES, LOGINS
from touchstone.system import process, secrets

INDEX_VARIABLES = (
    *("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "UV_DEFAULT_INDEX", "UV_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL"),
    *("npm_config_registry", "NPM_CONFIG_REGISTRY", "YARN_NPM_REGISTRY_SERVER", "COREPACK_NPM_REGISTRY", "GOPROXY"),
)
"""Each holds one or more addresses, which may have a password."""
INSTALLER_VARIABLES = (*INDEX_VARIABLES, "PIP_CERT", "PIP_TRUSTED_HOST", "GOPRIVATE", "GONOPROXY", "GONOSUMDB")
_NEVER_SENT = {
    *APP_VARIABLES,
    *INDEX_VARIABLES,
    *process.NETWORK_VARIABLES,
    *("TOUCHSTONE_STATE_KEY", "TOUCHSTONE_DASHBOARD_PASSWORD", "TOUCHSTONE_SIGNING_KEY", "TOUCHSTONE_NOSTR_KEY"),
    *("TOUCHSTONE_HUB_TOKEN", "TOUCHSTONE_HUB_KEY", "TOUCHSTONE_NOTIFY"),
    *(api.key_variable for api in APIS.values()),
    *(login.token_variable for login in LOGINS.values()),
}
_FORGE_TOKENS = {name for spec in FORGES.values() for name in (spec.token_variable, *spec.other_token_variables)}
_WITH_LOGIN = re.compile(r"(https?://)((?:(?![,|]https?:)[^\s/])*)@([^\s,|]*)", re.IGNORECASE)


@dataclass(frozen=True)
class Login:
    """The credential for one address. `variable` is where it came from."""

    url: str
    variable: str
    username: str | None = field(repr=False)
    token: str = field(repr=False)


def token_variables(settings: Settings) -> list[str]:
    return sorted({registry.token_env for registry in settings.registry.values() if registry.token_env})


def given(*names: str) -> dict[str, str]:
    """Those of the variables that have a value, without the quotes that Compose's raw env files leave around it."""
    values = {name: value.strip().strip("'\"") for name, value in process.inherited(*names).items()}
    return {name: value for name, value in values.items() if value}


def without_logins(addresses: str) -> str:
    return _WITH_LOGIN.sub(r"\1\3", addresses)


def logins_in(variable: str, addresses: str) -> Iterator[Login]:
    for scheme, userinfo, rest in _WITH_LOGIN.findall(addresses):
        username, _, password = userinfo.partition(":")
        # With no password, the name is the token.
        secrets.remember(password or username)
        secrets.remember(unquote(password or username))
        yield Login(scheme.lower() + rest, variable, unquote(username), unquote(password))


def read_credentials(settings: Settings) -> Mapping[str, str]:
    """The variables with a registry's credential. Once read, they and a proxy's are kept out of logs and patches."""
    for name, value in given(*process.PROXY_VARIABLES).items():
        list(logins_in(name, value if "://" in value else f"http://{value}"))
    addresses = {name: value for name, value in given(*INDEX_VARIABLES).items() if [*logins_in(name, value)]}
    return addresses | {name: token for name in token_variables(settings) if (token := secrets.read_secret(name))}


def token_refusal(registry: RegistrySettings, settings: Settings, forge: ForgeSettings) -> str | None:
    """Why this registry may not have the variable that it names, and the fix."""
    name, own = registry.token_env, "give the registry a token of its own, in another variable"
    if name is None:
        return None
    if name in _NEVER_SENT or name in {engine.key_variable for engine in settings.engine.members.values()}:
        return f"{name} is meant for another server, and is never sent to a registry; {own}"
    if name not in _FORGE_TOKENS:
        return None
    if name != forge.spec.token_variable:
        return f"{name} is a forge's token; {own}"
    if settings.execution.remote:
        return f"{name} is the forge's token, which never goes to an SSH host; {own}"
    server = forge.server_url
    places = [place.format(url=server, host=urlsplit(server).netloc) for place in forge.spec.package_addresses]
    patterns = (re.escape(place).replace(r"\*", "[^/]+") for place in places)
    if any(re.match(pattern, f"{registry.url}/", re.IGNORECASE) for pattern in patterns):
        return None
    return f"{name} is the forge's token, which goes only to its packages, as under {places[0]}; correct url, or {own}"


def proxies_with_password() -> list[str]:
    return [name for name, value in given(*process.PROXY_VARIABLES).items() if "@" in value]
