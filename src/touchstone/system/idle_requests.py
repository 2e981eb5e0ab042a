"""Sends the idle cache's requests, and gives a digest of each answer.

Importing an HTTP library takes longer than the rest of such a wake, so this speaks HTTP/1.0, which needs no parser.
It follows no redirect and never tries again: whatever is not a plain answer is left to the full wake.
"""

from __future__ import annotations

import binascii
import contextlib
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


def answers_to(requests: list[dict[str, Any]]) -> list[str | None]:
    """None for an answer that proves nothing. All are sent before any is read, so that the waits overlap."""
    tokens = [_token(request["token"]) for request in requests]
    if not all(re.fullmatch(rb"[!-~]+", token) for token in tokens):
        return [None] * len(requests)
    with contextlib.ExitStack() as stack:
        sent = []
        for request, token in zip(requests, tokens, strict=True):
            connection = stack.enter_context(_connect(request))
            connection.sendall(_message(request, token))
            sent.append((request, token, connection))
        return [_digest(request, token, _read(connection)) for request, token, connection in sent]


def _message(request: dict[str, Any], token: bytes) -> bytes:
    if request["user"]:
        credential = b"Basic " + binascii.b2a_base64(request["user"].encode() + b":" + token, newline=False)
    else:
        credential = b"Bearer " + token
    return b"%s\r\nAuthorization: %s\r\n\r\n%s" % (request["head"].encode(), credential, request["body"].encode())


def _digest(request: dict[str, Any], token: bytes, answer: bytes) -> str | None:
    """It covers the token too, as another account may see other things."""
    head, _, body = answer.partition(b"\r\n\r\n")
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
