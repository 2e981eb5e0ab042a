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
    any_host: bool = False
    """With a password, answer to any host name. A browser sends a password only to the name that it was given for."""
    _session: str = field(default_factory=secrets.token_hex, init=False, repr=False)

    def check_exposure(self, address: str) -> None:
        """Refuses to serve other machines without a password: a proxy would log the link that holds the token."""
        if self.password or (ip_address(address).is_loopback and not self.names):
            return
        exposed = "--allow-host" if self.names else f"listening on {address}"
        message = f"{exposed} lets other machines read the dashboard; set a password in {PASSWORD_VARIABLE}"
        raise UsageError("password-missing", message)

    def allows_host(self, header: str) -> bool:
        """Checks the Host header. A name must be listed, to prevent DNS rebinding; an IP address cannot be rebound."""
        if self.any_host and self.password:
            return True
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
        """The Set-Cookie value. It sets no Path, so that it works under any prefix that a proxy adds."""
        return f"{self._cookie_pair(host)}; HttpOnly; SameSite=Lax"

    def has_cookie(self, header: str, host: str) -> bool:
        # http.cookies gives up at the first odd cookie, and other programs on localhost leave many.
        return any(_same(pair.strip().encode(), self._cookie_pair(host)) for pair in header.split(";"))

    def has_secret(self, authorization: str) -> bool:
        """Whether an Authorization header has the secret, as a bearer token or by HTTP Basic with any user name."""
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
    # Comparing digests keeps the timing from revealing the secret's length.
    return hmac.compare_digest(hashlib.sha256(given).digest(), hashlib.sha256(secret.encode()).digest())
