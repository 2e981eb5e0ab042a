"""How each package manager is told of the registries' addresses, and of the proxy. Nothing here holds a credential."""

import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from urllib.parse import urlsplit

from touchstone.config.registries import INDEX_VARIABLES, INSTALLER_VARIABLES, given, without_logins
from touchstone.config.schema import RegistrySettings
from touchstone.core.errors import TouchstoneError
from touchstone.registries.credentials import Origin
from touchstone.system import process

Tables = Mapping[str, RegistrySettings]
_PROXY_SETTINGS = (
    "npm_config_proxy",
    "npm_config_https_proxy",
    "YARN_HTTP_PROXY",
    "YARN_HTTPS_PROXY",
    "CARGO_HTTP_PROXY",
)
_AUTHORITY_SETTINGS = (
    *("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "PIP_CERT"),
    *("CARGO_HTTP_CAINFO", "npm_config_cafile"),
)
_NPM_VARIABLES = ("npm_config_registry", "NPM_CONFIG_REGISTRY", "YARN_NPM_REGISTRY_SERVER")


def address_variables(tables: Tables) -> dict[str, str]:
    """The operator's variables without their passwords, and those that follow from the tables."""
    variables = {name: _without_password(name, value) for name, value in given(*INSTALLER_VARIABLES).items()}
    for url in _urls(tables, "python"):
        variables |= {"PIP_INDEX_URL": url, "UV_DEFAULT_INDEX": url}
    if extra := _urls(tables, "python-extra"):
        variables["PIP_EXTRA_INDEX_URL"] = " ".join([*extra, *variables.get("PIP_EXTRA_INDEX_URL", "").split()])
    if _urls(tables, "npm"):
        variables = {name: value for name, value in variables.items() if name not in _NPM_VARIABLES}
    if proxies := _urls(tables, "go"):
        variables["TOUCHSTONE_GO_PROXIES"] = "".join(f"{url}," for url in proxies)
    for url in _urls(tables, "maven"):
        variables["TOUCHSTONE_MAVEN_CENTRAL"] = url
    # uv reads none of pip's variables.
    if "PIP_INDEX_URL" in variables and "UV_INDEX_URL" not in variables:
        variables.setdefault("UV_DEFAULT_INDEX", variables["PIP_INDEX_URL"])
    if more := variables.get("PIP_EXTRA_INDEX_URL"):
        variables["UV_INDEX"] = " ".join(dict.fromkeys([*variables.get("UV_INDEX", "").split(), *more.split()]))
    if plain := _plain_hosts(tables, variables):
        variables["PIP_TRUSTED_HOST"] = " ".join([*variables.get("PIP_TRUSTED_HOST", "").split(), *plain])
    return variables


def home_files(tables: Tables, variables: Mapping[str, str]) -> dict[str, str]:
    """The settings files for a step's home folder. A repository's own settings override them."""
    default = next(iter([*_urls(tables, "npm"), *filter(None, map(variables.get, _NPM_VARIABLES))]), None)
    scopes = {scope: f"{table.url}/" for table in tables.values() for scope in table.scopes}
    npm = {f"{scope}:registry": url for scope, url in scopes.items()}
    berry: dict[str, object] = {}
    if default:
        npm["registry"] = berry["npmRegistryServer"] = default.rstrip("/") + "/"
    if scopes:
        berry["npmScopes"] = {scope.removeprefix("@"): {"npmRegistryServer": url} for scope, url in scopes.items()}
    if plain := _plain_hosts(tables, variables):
        berry["unsafeHttpWhitelist"] = [urlsplit(f"//{host}").hostname for host in plain]
    files = {
        ".npmrc": "".join(f"{key}={url}\n" for key, url in npm.items()),
        ".yarnrc.yml": json.dumps(berry) if berry else "",
    }
    return {name: text for name, text in files.items() if text}


def proxy_variables(url: str, *, bypassed: str = "") -> dict[str, str]:
    return dict.fromkeys(process.PROXY_VARIABLES, url) | {"NO_PROXY": bypassed, "no_proxy": bypassed}


def installer_proxy_variables(url: str, tables: Tables) -> dict[str, str]:
    """The proxy applies the operator's NO_PROXY itself, so that a registry on that list still gets its token."""
    # Cargo asks for a token even when the index has already answered.
    cargo = {f"CARGO_REGISTRIES_{re.sub('-', '_', name).upper()}_TOKEN": "unused" for name in tables}
    return proxy_variables(url) | dict.fromkeys(_PROXY_SETTINGS, url) | cargo | {"NODE_USE_ENV_PROXY": "1"}


def authority_variables(file: Path) -> dict[str, str]:
    return dict.fromkeys(_AUTHORITY_SETTINGS, str(file))


def aliased(proxies: str, origins: Iterable[Origin]) -> tuple[str, dict[str, Origin]]:
    """GOPROXY with made-up hosts, as Go uses no proxy for loopback, and on macOS ignores SSL_CERT_FILE."""
    aliases = {f"registry-{number}.invalid": origin for number, origin in enumerate(dict.fromkeys(origins))}
    for alias, origin in aliases.items():
        proxies = re.sub(rf"{re.escape(str(origin))}(?=[/,|]|$)", f"http://{alias}", proxies)
    return proxies, aliases


def _urls(tables: Tables, use: str) -> list[str]:
    return [table.url for table in tables.values() if table.use_for == use]


def _plain_hosts(tables: Tables, variables: Mapping[str, str]) -> list[str]:
    """The hosts that the operator chose to reach without TLS, which pip and Yarn refuse unless they are listed."""
    addresses = [*(table.url for table in tables.values()), *(variables.get(name, "") for name in INDEX_VARIABLES)]
    return sorted(set(re.findall(r"http://([^/\s,|]+)", " ".join(addresses))))


def _without_password(name: str, value: str) -> str:
    public = without_logins(value)
    if name in INDEX_VARIABLES and re.search("(?<!/)@", public):
        fix = 'write it like "https://user:password@host.example/path", with the password percent-encoded'
        raise TouchstoneError(
            "registry-token-missing", f"{name} has a password that cannot be told from its address; {fix}"
        )
    return public
