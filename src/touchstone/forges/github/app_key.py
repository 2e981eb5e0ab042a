"""A GitHub App's identity: its private key as people paste it, and the JWTs that the key signs."""

import base64
import json
import os
import re
import textwrap
import time
from dataclasses import dataclass, field

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from touchstone.core.catalog import APP_ID_VARIABLE, APP_KEY_VARIABLE
from touchstone.core.errors import TouchstoneError
from touchstone.system import secrets

_PEM = re.compile(r"-----BEGIN [A-Z ]+-----(.*?)-----END ", re.DOTALL)
_PEM_WIDTH = 64
# GitHub allows ten minutes by its own clock, which may differ from ours.
_SECONDS_BEFORE, _SECONDS_AFTER = 60, 480


@dataclass(frozen=True)
class AppKey:
    app_id: str
    key: rsa.RSAPrivateKey = field(repr=False)

    def jwt(self) -> str:
        now = int(time.time())
        claims = {"iss": self.app_id, "iat": now - _SECONDS_BEFORE, "exp": now + _SECONDS_AFTER}
        parts = [_encode(json.dumps(part).encode()) for part in ({"alg": "RS256", "typ": "JWT"}, claims)]
        signature = self.key.sign(".".join(parts).encode(), padding.PKCS1v15(), hashes.SHA256())
        return secrets.remember(".".join([*parts, _encode(signature)]))


def find_app_key() -> AppKey | None:
    """None when neither variable is set."""
    app_id = os.environ.get(APP_ID_VARIABLE, "").strip("'\" \t\r\n")
    pasted = secrets.read_secret(APP_KEY_VARIABLE)
    if not (app_id or pasted):
        return None
    if not (app_id and pasted):
        given, absent = (APP_ID_VARIABLE, APP_KEY_VARIABLE) if app_id else (APP_KEY_VARIABLE, APP_ID_VARIABLE)
        message = f"{given} is set and {absent} is not; set both for a GitHub App, or neither for a token"
        raise TouchstoneError("forge-app-incomplete", message)
    if not re.fullmatch(r"[0-9]{1,20}|Iv[\w.]{1,40}", app_id, re.ASCII):
        message = f"{APP_ID_VARIABLE} must be the App ID or the Client ID from the App's settings page"
        raise TouchstoneError("forge-app-malformed", message)
    return AppKey(app_id, private_key(pasted))


def private_key(pasted: str) -> rsa.RSAPrivateKey:
    try:
        body = _body(pasted)
        key = serialization.load_der_private_key(base64.b64decode(body, validate=True), password=None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, rsa.RSAPrivateKey):
        message = (
            f"{APP_KEY_VARIABLE} is not a whole RSA private key without a passphrase; set it to the contents "
            "of the App's .pem file, or in an env file to the output of `base64 < FILE.pem | tr -d '\\n'`"
        )
        raise TouchstoneError("forge-app-malformed", message)
    for line in textwrap.wrap(body, _PEM_WIDTH):
        secrets.remember(line)
    return key


def _body(pasted: str) -> str:
    """The base64 between the PEM's first and last lines."""
    text = re.sub(r"\\+[rn]", "\n", pasted)
    found = _PEM.search(text) or _PEM.search(base64.b64decode(text).decode())
    return "".join(found[1].split()) if found else ""


def _encode(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")
