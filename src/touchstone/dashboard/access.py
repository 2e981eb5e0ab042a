"""Who may read the dashboard."""

import base64
import hashlib
import hmac
import re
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
    password: str | None = field(default=None, repr=False)
    names: frozenset[str] = frozenset()

    def check_exposure(self, address: str) -> None:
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

    def admits(self, authorization: str) -> bool:
        """HTTP Basic, with any user name."""
        if not self.password:
            return True
        scheme, _, encoded = authorization.partition(" ")
        try:
            given = base64.b64decode(encoded).partition(b":")[2]
        except ValueError:
            return False
        # Digests have one length, so the comparison does not tell the password's.
        same = hmac.compare_digest(hashlib.sha256(given).digest(), hashlib.sha256(self.password.encode()).digest())
        return same and scheme.lower() == "basic"
