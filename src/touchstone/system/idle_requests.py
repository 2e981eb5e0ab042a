"""Sends the idle cache's requests, and gives a digest of each answer.

Importing an HTTP library takes longer than the rest of such a wake, so this speaks HTTP/1.0, which needs no parser.
It follows no redirect and never tries again: whatever is not a plain answer is left to the full wake.
"""

from __future__ import annotations

import binascii
import hashlib
import importlib
import os
import re
import socket
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_SECONDS = 10
_LARGEST_ANSWER = 4_000_000


def answer_to(request: dict[str, Any]) -> str | None:
    """None if the answer proves nothing. The digest covers the token too, as another account may see other things."""
    token = _token(request["token"])
    if not re.fullmatch(rb"[!-~]+", token):
        return None
    if request["user"]:
        credential = b"Basic " + binascii.b2a_base64(request["user"].encode() + b":" + token, newline=False)
    else:
        credential = b"Bearer " + token
    message = b"%s\r\nAuthorization: %s\r\n\r\n%s" % (request["head"].encode(), credential, request["body"].encode())
    with _connect(request) as connection:
        connection.sendall(message)
        head, _, body = _read(connection).partition(b"\r\n\r\n")
    if head[8:12] != b" 200" or not re.search(request["expected"].encode(), body, re.DOTALL):
        return None
    return hashlib.sha256(token + body).hexdigest()


def _token(place: dict[str, Any]) -> bytes:
    """The secrets file has not changed since the full wake read it, so the token is where it was."""
    if "file" in place:
        with open(place["file"], "rb") as stream:  # noqa: PTH123 (pathlib is slow to import)
            return os.pread(stream.fileno(), place["length"], place["start"])
    return os.fsencode(os.environ.get(place["variable"], "")).strip(b" \t\r\n'\"")


def _connect(request: dict[str, Any]) -> socket.socket:
    # As bytes, the name needs no codec.
    host = request["host"].encode()
    connection = socket.create_connection((host, request["port"]), _SECONDS)
    if request["trust"] is None:
        return connection
    with connection:
        context = importlib.import_module("ssl").create_default_context(**request["trust"])
        secured: socket.socket = context.wrap_socket(connection, server_hostname=host)
    return secured


def _read(connection: socket.socket) -> bytes:
    content, deadline = bytearray(), time.monotonic() + _SECONDS
    while piece := connection.recv(65_536):
        content += piece
        if len(content) > _LARGEST_ANSWER or time.monotonic() > deadline:
            return b""
    return bytes(content)
