"""Gives each step of an install the registries' addresses, and each fetch a proxy that adds their credentials."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from touchstone.config.registries import INDEX_VARIABLES, Login, given, logins_in, proxies_with_password, token_refusal
from touchstone.config.schema import ForgeSettings, RegistrySettings, Settings
from touchstone.core.errors import Blocked, TouchstoneError
from touchstone.core.lazy import LazyModule
from touchstone.ports.installer import RegistryAccess
from touchstone.ports.sandbox import Command, Confinement, SandboxSession
from touchstone.registries import tool_settings
from touchstone.registries.credentials import Credential
from touchstone.system import process
from touchstone.system.secrets import read_secret

if TYPE_CHECKING:
    from touchstone.registries import network, proxy
else:
    network, proxy = LazyModule("touchstone.registries.network"), LazyModule("touchstone.registries.proxy")


@dataclass(frozen=True)
class PrivateRegistries:
    """`forge` is the forge that the runner's token was issued for, whatever the settings say."""

    settings: Settings
    forge: ForgeSettings

    def addresses(self) -> Mapping[str, str]:
        variables = tool_settings.address_variables(self.settings.registry)
        return variables | tool_settings.home_files(self.settings.registry, variables)

    @contextmanager
    def access(self, home: Path, *, online: bool) -> Iterator[RegistryAccess]:
        tables = self.settings.registry
        variables = tool_settings.address_variables(tables)
        for name, text in tool_settings.home_files(tables, variables).items():
            (home / name).write_text(text)
        credentials = self.credentials() if online else []
        if not (credentials or (online and proxies_with_password())):
            yield _Access(variables, None)
            return
        proxies, aliases = tool_settings.aliased(variables.get("GOPROXY", ""), (each.origin for each in credentials))
        variables |= {"GOPROXY": proxies} if proxies else {}
        with proxy.RegistryProxy(credentials, network.Network(), aliases) as server:
            variables |= tool_settings.installer_proxy_variables(server.url, tables)
            if server.authority:
                (home / "authorities.pem").write_bytes(server.authority + server.network.authorities)
                variables |= tool_settings.authority_variables(home / "authorities.pem")
            yield _Access(variables, server)

    def credentials(self) -> list[Credential]:
        named = [self.login(name) for name, table in self.settings.registry.items() if table.token_env]
        return [*map(Credential, named), *credentials_in_addresses()]

    def login(self, name: str) -> Login:
        table: RegistrySettings = self.settings.registry[name]
        assert table.token_env
        if refusal := token_refusal(table, self.settings, self.forge):
            raise Blocked("secret-misplaced", f"registry.{name}.token_env: {refusal}")
        token = read_secret(table.token_env)
        if token is None:
            fix = f"put a token that may read {table.url} in it"
            raise TouchstoneError(
                "registry-token-missing", f"{table.token_env} is not set, and registry.{name} needs it; {fix}"
            )
        if not (token.isascii() and token.isprintable()):
            message = f"{table.token_env} holds a line break or a character that no token has; paste the token again"
            raise TouchstoneError("registry-token-missing", message)
        return Login(table.url, table.token_env, table.username, token)


def credentials_in_addresses() -> Iterator[Credential]:
    for name, value in given(*INDEX_VARIABLES).items():
        try:
            yield from map(Credential, logins_in(name, value))
        except ValueError:
            message = f'{name} is no web address; write it like "https://user:password@host.example/path"'
            raise TouchstoneError("registry-token-missing", message) from None


def refused(credential: Credential, status: int) -> TouchstoneError:
    cause = f"{credential.url} refuses the credential in {credential.variable} (HTTP {status})"
    return TouchstoneError("registry-token-refused", f"{cause}; put a current one there, which may read its packages")


@dataclass(frozen=True)
class _Access:
    variables: Mapping[str, str]
    server: "proxy.RegistryProxy | None"

    def check(self, *, failed: bool) -> list[str]:
        if self.server is None:
            return []
        for credential in self.server.credentials:
            # An installer that is refused may go on, and take a stranger's package of that name from a public index.
            is_unknown = 401 in credential.refusals and not credential.accepted
            if is_unknown or (failed and credential.refusals):
                raise refused(credential, min(credential.refusals))
        if self.server.operators_proxy_refused:
            names = " and ".join(proxies_with_password()) or "HTTPS_PROXY"
            message = f"your proxy refuses the password in {names} (HTTP 407); put a current one there"
            raise TouchstoneError("registry-token-refused", message)
        return list(self.server.notes)


@dataclass(frozen=True)
class BehindProxy:
    """Hides the password of the operator's proxy from a gate that has the network. That gate gets no token."""

    confinement: Confinement

    @property
    def name(self) -> str:
        return self.confinement.name

    @property
    def ends_everything(self) -> bool:
        return self.confinement.ends_everything

    def run(self, session: SandboxSession, command: Command) -> process.Completed:
        if not session.role.online or command.env.keys() >= set(process.PROXY_VARIABLES):
            return self.confinement.run(session, command)
        with proxy.RegistryProxy([], network.Network(), {}) as server:
            variables = tool_settings.proxy_variables(server.url, bypassed="localhost,127.0.0.1,::1")
            return self.confinement.run(session, replace(command, env={**variables, **command.env}))
