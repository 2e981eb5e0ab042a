"""Plans a command's test services: their programs, ports and accounts, and the variables that lead to them."""

import errno
import os
import re
import shutil
import socket
import sys
import tempfile
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal
from urllib.parse import quote, unquote, urlsplit

from touchstone.core.container import in_container
from touchstone.ports.sandbox import Command, SandboxSession
from touchstone.sandbox.launcher.request import Service, ServiceStep

# `private`: the command has a loopback of its own. `redirected`: the launcher makes its connections.
Loopback = Literal["private", "redirected", "shared"]
_LOCAL_HOSTS = ("", "localhost", "127.0.0.1", "::1", "0.0.0.0")
_DEBIAN = Path("/usr/lib/postgresql")
_SUPERUSER = "postgres"
_POSTGRESQL_PORT, _REDIS_PORT = 5432, 6379
_POSTGRESQL_URL = re.compile(r"(jdbc:)?(postgres(ql)?|postgis|pgsql)(\+\w+)?://")
_REDIS_URL = re.compile("redis://")
_POSTGRESQL_SETTINGS = (
    "listen_addresses=127.0.0.1,::1",
    "unix_socket_directories=",
    "dynamic_shared_memory_type=mmap",
    *("fsync=off", "full_page_writes=off", "timezone=UTC", "lc_messages=C"),
)


class Unavailable(Exception):
    """A service cannot start. The text names the fix."""


@dataclass(frozen=True)
class Address:
    """Where and as whom a variable of the gate connects. What it leaves out is empty."""

    variable: str
    host: str
    port: int | None
    user: str = ""
    password: str = ""
    database: str = ""


@dataclass
class Plan:
    """`redirects` leads from the port that tests use to the one that the server has."""

    services: list[Service] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    programs: list[Path] = field(default_factory=list)
    redirects: dict[int, int] = field(default_factory=dict)


def plan(session: SandboxSession, command: Command, loopback: Loopback) -> Plan:
    with ExitStack() as reserved:
        planner = _Planner(session, command, loopback, reserved)
        adders: dict[str, Callable[[], None]] = {"postgresql": planner.add_postgresql, "redis": planner.add_redis}
        for name in dict.fromkeys(command.services):
            try:
                adders[name]()
            except Unavailable as error:
                raise Unavailable(f"cannot start the service {name}: {error}") from None
        return planner.plan


class _Planner:
    def __init__(self, session: SandboxSession, command: Command, loopback: Loopback, reserved: ExitStack) -> None:
        self.plan = Plan()
        self._session, self._env, self._loopback, self._reserved = session, command.env, loopback, reserved
        self._path = session.environment(command).get("PATH", os.defpath)
        self._trusted_path = session.trusted_path(command)

    def add_postgresql(self) -> None:
        programs, env = self._postgresql_programs(), self._env
        addresses = [*_urls(env, _POSTGRESQL_URL, "DATABASE_URL"), *_postgresql_variables(env)]
        addresses = self._local(addresses, "DATABASE_URL", "PGHOST")
        port, listening = self._ports(addresses, _POSTGRESQL_PORT, "PGPORT")
        user = next((each.user for each in addresses if each.user), _SUPERUSER)
        database = next((each.database for each in addresses if each.database), user)
        password = next((each.password for each in addresses if each.password), _SUPERUSER)
        folder = self._folder("postgresql")
        server = [str(programs / "postgres"), "-D", folder]
        server += [word for setting in _POSTGRESQL_SETTINGS for word in ("-c", setting)]
        locale = "C.UTF-8" if sys.platform == "linux" else "en_US.UTF-8"
        create = [str(programs / "initdb"), "-D", folder, "-U", _SUPERUSER, "--auth=trust", "--no-sync"]
        steps = [ServiceStep(argv=[*create, "--encoding=UTF8", f"--locale={locale}"], stdin="")]
        if statements := _accounts(addresses, database):
            alone = [server[0], "--single", *server[1:], "-c", "exit_on_error=on", "template1"]
            steps.append(ServiceStep(argv=alone, stdin=statements))
        steps.append(ServiceStep(argv=[*server, "-p", str(listening)], stdin=""))
        self._add("postgresql", folder, steps, "database system is ready to accept connections")
        login = f"{quote(user, safe='')}:{quote(password, safe='')}"
        self.plan.variables |= {
            "DATABASE_URL": f"postgresql://{login}@localhost:{port}/{quote(database, safe='')}",
            **{"PGHOST": "localhost", "PGPORT": str(port)},
            **{"PGUSER": user, "PGPASSWORD": password, "PGDATABASE": database},
            "PATH": os.pathsep.join([self._path, str(programs)]),  # For `psql` and `createdb`.
        }

    def add_redis(self) -> None:
        if not (program := self._find("redis-server") or self._find("valkey-server")):
            raise Unavailable(f"redis-server is not on PATH; {_how_to_install('redis-server')}")
        addresses = self._local([*_urls(self._env, _REDIS_URL, "REDIS_URL"), *_redis_variables(self._env)], "REDIS_URL")
        port, listening = self._ports(addresses, _REDIS_PORT, "REDIS_URL")
        settings = [f"port {listening}", "bind 127.0.0.1 -::1", 'save ""']
        users = {each.user for each in addresses} - {"", "default"}
        settings += [f"user {_redis_text(user)} on nopass ~* &* +@all" for user in sorted(users)]
        # Without a password of its own, Redis answers a client that gives one with an error.
        if password := next((each.password for each in addresses if each.password and each.user not in users), ""):
            settings.append(f"requirepass {_redis_text(password)}")
        steps = [ServiceStep(argv=[str(program), "-"], stdin="\n".join([*settings, ""]))]
        self._add("redis", self._folder("redis"), steps, "Ready to accept connections")
        login = f":{quote(password, safe='')}@" if password else ""
        self.plan.variables["REDIS_URL"] = f"redis://{login}localhost:{port}/0"

    def _add(self, name: str, folder: str, steps: list[ServiceStep], ready: str) -> None:
        self.plan.services.append(Service(name=name, folder=folder, steps=steps, ready=ready))
        self.plan.programs += [Path(step["argv"][0]) for step in steps]

    def _folder(self, name: str) -> str:
        # Not in the temporary folder, which tests may empty.
        return tempfile.mkdtemp(prefix=f"{name}-", dir=self._session.out)

    def _find(self, program: str) -> Path | None:
        found = shutil.which(program, path=self._trusted_path)
        return Path(found) if found else None

    def _postgresql_programs(self) -> Path:
        debian = sorted(_DEBIAN.glob("*/bin/initdb"), key=lambda path: [*map(int, re.findall(r"\d+", str(path)))])
        for initdb in filter(None, [self._find("initdb"), *reversed(debian)]):
            if (initdb.resolve().parent / "postgres").exists():
                return initdb.resolve().parent
        raise Unavailable(f"initdb and postgres are not on PATH or in {_DEBIAN}; {_how_to_install('postgresql')}")

    def _local(self, addresses: list[Address], *main_variables: str) -> list[Address]:
        for each in addresses:
            if each.host not in _LOCAL_HOSTS and each.variable in main_variables and not self._session.role.online:
                raise Unavailable(f"{each.variable} names {each.host}; change that to localhost in the gate's env")
        return [each for each in addresses if each.host in _LOCAL_HOSTS]

    def _ports(self, addresses: list[Address], usual: int, variable: str) -> tuple[int, int]:
        """The port for tests to use, and the port for the server to listen on."""
        # A URL without a port means the usual one.
        named = [each for each in addresses if each.port or "://" in self._env.get(each.variable, "")]
        port = next((each.port for each in named if each.port), usual)
        if self._loopback == "redirected":
            self.plan.redirects[port] = self._free_port()
            return port, self.plan.redirects[port]
        if self._loopback == "private" or not _is_taken(port):
            return port, port
        if named:
            cause = f"another server has port {port}, and {named[0].variable} would lead the tests to it"
            raise Unavailable(f"{cause}; stop that server, or name another port in the gate's env, as in {variable}")
        return (port := self._free_port()), port

    def _free_port(self) -> int:
        holder = self._reserved.enter_context(socket.socket())
        holder.bind(("127.0.0.1", 0))
        return int(holder.getsockname()[1])


def _is_taken(port: int) -> bool:
    for family, host in ((socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1")):
        try:
            with socket.socket(family) as trial:
                trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, sys.platform == "linux")
                trial.bind((host, port))
        except OSError as error:
            if error.errno == errno.EADDRINUSE:
                return True
    return False


def _urls(env: Mapping[str, str], scheme: re.Pattern[str], first: str) -> Iterable[Address]:
    for name in sorted(env, key=first.__ne__):
        if scheme.match(env[name]):
            try:
                url = urlsplit(env[name].removeprefix("jdbc:"))
                parts = (unquote(part or "") for part in (url.username, url.password, url.path[1:]))
                yield Address(name, url.hostname or "", url.port, *parts)
            except ValueError as error:
                raise Unavailable(f"{name} is not a URL ({error}); correct it in the gate's env") from None


def _postgresql_variables(env: Mapping[str, str]) -> Iterable[Address]:
    """libpq's variables, and those of the official image, which CI jobs often give to their tests too."""
    for prefix, database in (("PG", "DATABASE"), ("POSTGRES_", "DB")):
        host, user, password, name = (env.get(prefix + key, "") for key in ("HOST", "USER", "PASSWORD", database))
        port = _port(env, f"{prefix}PORT")
        variable = prefix + ("PORT" if port and host in _LOCAL_HOSTS else "HOST")
        yield Address(variable, host, port, user, password, name)


def _redis_variables(env: Mapping[str, str]) -> Iterable[Address]:
    yield Address("REDIS_PORT", env.get("REDIS_HOST", ""), _port(env, "REDIS_PORT"), "", env.get("REDIS_PASSWORD", ""))


def _port(env: Mapping[str, str], name: str) -> int | None:
    if not (text := env.get(name, "").strip()):
        return None
    if not re.fullmatch("[0-9]{1,5}", text) or not 0 < int(text) < 1 << 16:
        raise Unavailable(f"{name} is not a port number; correct it in the gate's env")
    return int(text)


def _accounts(addresses: list[Address], default_database: str) -> str:
    """The statements, one on a line, that create the users and databases which the gate's variables name."""
    users = {each.user for each in addresses} - {"", _SUPERUSER}
    databases = {default_database, *users, *(each.database for each in addresses)}
    statements = [f"CREATE ROLE {_identifier(user)} SUPERUSER CREATEDB CREATEROLE LOGIN\n" for user in sorted(users)]
    existing = {"", _SUPERUSER, "template0", "template1"}
    return "".join([*statements, *(f"CREATE DATABASE {_identifier(name)}\n" for name in sorted(databases - existing))])


def _identifier(name: str) -> str:
    return 'U&"' + re.sub(r"[^\w -]", lambda found: f"\\+{ord(found[0]):06X}", name) + '"'


def _redis_text(text: str) -> str:
    return '"' + "".join(f"\\x{byte:02x}" for byte in text.encode()) + '"'


def _how_to_install(package: str) -> str:
    if in_container():
        return "run `touchstone sync --compose` and build the image again, so that it has the service"
    return f"install it (on Debian or Ubuntu, `sudo apt-get install {package}`), or take it out of the gate's services"
