"""Who may read the dashboard."""

import base64
import hashlib
import hmac
import re
import secrets
from dataclasses import dataclass, field
from ipaddress import ip_address

from touchstone.core.errors import UsageError

PASSWORD_VARIABLE = "TOUCHSTONE_DASHBOARD_PASSWORD"
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+?)\.?)(?::\d+)?")


def host_name(header: str) -> str | None:
    """The name or address in `host[:port]`; None if it is anything else."""
    match = _HOST.fullmatch(header.strip().lower())
    return match and (match[1] or match[2])


@dataclass(frozen=True)
class Access:
    """Every reader needs a secret: the password, or without one the token, which is new at each start."""

    password: str | None = field(default=None, repr=False)
    names: frozenset[str] = frozenset()
    token: str = field(default_factory=secrets.token_hex, repr=False)
    _session: str = field(default_factory=secrets.token_hex, init=False, repr=False)

    def check_exposure(self, address: str) -> None:
        """The token is for this machine only, since a proxy would log the link that holds it."""
        if self.password or (ip_address(address).is_loopback and not self.names):
            return
        exposed = "--allow-host" if self.names else f"listening on {address}"
        message = f"{exposed} lets other machines read the dashboard; set a password in {PASSWORD_VARIABLE}"
        raise UsageError("password-missing", message)

    def knows_host(self, header: str) -> bool:
        """Any web site can point its own name at this server, so a name must be listed. An address is no such risk."""
        name = host_name(header)
        if name == "localhost" or name in self.names:
            return True
        try:
            return ip_address(name or "").is_loopback or bool(self.password)
        except ValueError:
            return False

    def is_token(self, given: str) -> bool:
        return not self.password and _same(given.encode(), self.token)

    def cookie(self, host: str) -> str:
        """With no Path, it covers the page's folder, under whatever prefix a proxy gives that."""
        return f"{self._cookie_pair(host)}; HttpOnly; SameSite=Lax"

    def has_cookie(self, header: str, host: str) -> bool:
        # http.cookies gives up at the first odd cookie, and other programs on localhost leave many.
        return any(_same(pair.strip().encode(), self._cookie_pair(host)) for pair in header.split(";"))

    def admits(self, authorization: str) -> bool:
        """A bearer token, or HTTP Basic with any user name."""
        secret = self.password or self.token
        scheme, _, given = authorization.partition(" ")
        if scheme.lower() == "bearer":
            return _same(given.strip().encode("latin-1"), secret)
        try:
            return scheme.lower() == "basic" and _same(base64.b64decode(given).partition(b":")[2], secret)
        except ValueError:
            return False

    def _cookie_pair(self, host: str) -> str:
        # Browsers share cookies between ports, so two dashboards need two names.
        return f"touchstone-{hashlib.sha256(host.encode()).hexdigest()[:8]}={self._session}"


def _same(given: bytes, secret: str) -> bool:
    # Digests have one length, so the comparison does not tell the secret's.
    return hmac.compare_digest(hashlib.sha256(given).digest(), hashlib.sha256(secret.encode()).digest())
