"""Asks the hub whether to wake now. The supervisor keeps this in memory, so it uses no HTTP library."""

import _socket
import os

from touchstone.core import container, hub

_SECONDS = 5


def is_wanted() -> bool:
    """True when the member's turn has come, or a webhook has arrived. Only a hub on plain HTTP is asked."""
    scheme, _, place = container.hub_url().partition("://")
    token = os.environ.get(hub.TOKEN_VARIABLE, "").strip()
    host, _, port = place.rstrip("/").rpartition(":")
    if scheme != "http" or not token or not port.isdecimal():
        return False
    request = f"GET {hub.WAKE_PATH} HTTP/1.0\r\nAuthorization: Bearer {token}\r\n\r\n"
    try:
        # A name in bytes avoids importing the IDNA codec.
        family, kind, _, _, address = _socket.getaddrinfo(host.encode(), int(port), 0, _socket.SOCK_STREAM)[0]
        connection = _socket.socket(family, kind)
        try:
            connection.settimeout(_SECONDS)
            connection.connect(address)
            connection.sendall(request.encode())
            return connection.recv(4096)[8:13] == b" 200 "
        finally:
            connection.close()
    except OSError:
        return False
