"""Turns probes into the plain data that the idle cache keeps. A token is kept only as the place to read it from."""

import os
import ssl
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from touchstone import __version__
from touchstone.ports.probes import FilesProbe, Probe, RequestProbe
from touchstone.system import process
from touchstone.system.secrets import read_secret


def as_stored(probes: Sequence[Probe], secrets_file: Path | None) -> list[dict[str, Any]] | None:
    """None if the idle cache could not make one of them."""
    stored = [
        {"paths": list(probe.paths)} if isinstance(probe, FilesProbe) else _request(probe, secrets_file)
        for probe in probes
    ]
    return [each for each in stored if each] if all(stored) else None


def _request(probe: RequestProbe, secrets_file: Path | None) -> dict[str, Any] | None:
    token, url = read_secret(probe.token_variable), urlsplit(probe.url)
    has_proxy = any(os.environ.get(name) for name in process.PROXY_VARIABLES if name.lower() != "no_proxy")
    if token is None or has_proxy or url.username or not probe.url.isascii():
        return None
    start = secrets_file.read_bytes().find(token.encode()) if secrets_file else -1
    in_file = {"file": str(secrets_file), "start": start, "length": len(token.encode())}
    headers = {"Host": url.netloc, "User-Agent": f"touchstone/{__version__}", **probe.headers}
    if probe.body:
        headers["Content-Length"] = str(len(probe.body.encode()))
    line = f"{'POST' if probe.body else 'GET'} {url.path}{'?' if url.query else ''}{url.query} HTTP/1.0"
    is_plain = url.scheme == "http"
    return {
        "host": url.hostname,
        "port": url.port or (80 if is_plain else 443),
        "trust": None if is_plain else _trusted_certificates(),
        "head": "\r\n".join([line, *(f"{name}: {value}" for name, value in headers.items())]),
        "body": probe.body,
        "token": in_file if start >= 0 else {"variable": probe.token_variable},
        "user": probe.user,
        "expected": probe.expected,
    }


def _trusted_certificates() -> dict[str, str]:
    """Those of the forge's client. From a folder OpenSSL reads only the one that it needs, and from a file all."""
    if file := os.environ.get("SSL_CERT_FILE"):
        return {"cafile": file}
    folder = os.environ.get("SSL_CERT_DIR") or ssl.get_default_verify_paths().openssl_capath
    return {"capath": folder} if os.environ.get("SSL_CERT_DIR") or any(Path(folder).glob("*.0")) else {}
