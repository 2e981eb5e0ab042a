"""Each private registry's credential."""

import http.client
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from urllib.parse import quote, urlsplit

from touchstone.config.registries import token_variables
from touchstone.doctor.results import Result, attempt, failed, passed, warned
from touchstone.doctor.subject import Subject
from touchstone.registries.access import PrivateRegistries, credentials_in_addresses, refused
from touchstone.registries.credentials import Credential
from touchstone.registries.network import Network, why_unreachable
from touchstone.system.secrets import read_secret

_REQUEST_SECONDS = 15
# Many registries have no page at their own address, but all check a token before they look for a package.
_PACKAGE = "touchstone-doctor"


def check_registries(subject: Subject) -> Iterator[Result]:
    settings = subject.settings
    registries = PrivateRegistries(settings, subject.repository.forge_settings)
    registries.addresses()
    absent = {name for name in token_variables(settings) if not read_secret(name)}

    def named(name: str) -> Result:
        return _try(subject, f"registry.{name}", Credential(registries.login(name)))

    for name, table in settings.registry.items():
        if (ssh := settings.execution.remote) and table.token_env in absent:
            yield warned(f"registry.{name}", f"{table.token_env} is not set here", f"set it, here or on {ssh.host}")
        elif table.token_env:
            yield from attempt(f"registry.{name}", partial(named, name))
    for credential in credentials_in_addresses():
        yield from attempt("registry", partial(_try, subject, "registry", credential))


def _try(subject: Subject, id: str, credential: Credential) -> Result:
    variable, url = credential.variable, credential.url
    if subject.offline or subject.settings.execution.remote:
        where = "run doctor without --offline" if subject.offline else "a run tries it, before any model is called"
        return warned(id, f"{variable} is set, and was not tried", where)
    try:
        status = next((each for each in map(partial(_status, credential), credential.headers) if each != 401), 401)
    except (OSError, http.client.HTTPException) as error:
        cause, _, fix = why_unreachable(credential.origin, error).partition("; ")
        return failed(id, cause, fix or "check its address and the network")
    if status == 401:
        raise refused(credential, status)
    if status == 403 or status >= 500:
        return warned(id, f"{url} gave no verdict on {variable} (HTTP {status})", "`touchstone validate` tries it")
    return passed(id, f"{url} answers, and does not refuse {variable}")


def _status(credential: Credential, header: str) -> int:
    origin, path = credential.origin, quote(urlsplit(credential.url).path.rstrip("/"), safe="/%@+")
    connection, for_proxy = Network().open(origin)
    with closing(connection):
        connection.sock.settimeout(_REQUEST_SECONDS)
        headers = {"Host": origin.authority, "Authorization": header, **(for_proxy or {})}
        connection.request("GET", f"{'' if for_proxy is None else origin}{path}/{_PACKAGE}", headers=headers)
        with connection.getresponse() as answer:
            return answer.status
