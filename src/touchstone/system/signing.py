"""Signs commits with an SSH key, in OpenSSH's SSHSIG format. The key is never written to a file."""

import base64
import hashlib
import re
import textwrap
from dataclasses import dataclass, field

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ed25519, padding, rsa

from touchstone.core.errors import TouchstoneError
from touchstone.core.identity import SIGNING_KEY_VARIABLE
from touchstone.system import secrets

_LABEL = "OPENSSH PRIVATE KEY"
_ARMOURED = re.compile(rf"-----BEGIN {_LABEL}-----(.*?)-----END ", re.DOTALL)
_WIDTH = 70
_MAKE = "make one with `ssh-keygen -t ed25519 -N '' -f KEY`, and give it as `base64 < KEY | tr -d '\\n'`"


@dataclass(frozen=True)
class SigningKey:
    """Both kinds of key give the same signature each time, and so the same commit."""

    key: ed25519.Ed25519PrivateKey | rsa.RSAPrivateKey = field(repr=False)

    @property
    def fingerprint(self) -> str:
        return "SHA256:" + base64.b64encode(hashlib.sha256(self._public).digest()).decode().rstrip("=")

    def sign(self, commit: bytes) -> str:
        context = _strings(b"git", b"", b"sha512")
        signed = b"SSHSIG" + context + _strings(hashlib.sha512(commit).digest())
        if isinstance(self.key, rsa.RSAPrivateKey):
            signature = _strings(b"rsa-sha2-512", self.key.sign(signed, padding.PKCS1v15(), hashes.SHA512()))
        else:
            signature = _strings(b"ssh-ed25519", self.key.sign(signed))
        blob = b"SSHSIG" + (1).to_bytes(4) + _strings(self._public) + context + _strings(signature)
        return _armoured("SSH SIGNATURE", base64.b64encode(blob).decode())

    @property
    def _public(self) -> bytes:
        line = self.key.public_key().public_bytes(serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH)
        return base64.b64decode(line.split()[1])


def read_key() -> SigningKey:
    """The variable holds the key's file, as it is or in base64."""
    given = secrets.read_secret(SIGNING_KEY_VARIABLE)
    if given is None:
        raise _unusable(f'is not set, and git.sign = "ssh" needs a private key there; {_MAKE}')
    try:
        found = _ARMOURED.search(given if "-----" in given else base64.b64decode(given).decode())
        body = secrets.remember("".join(found[1].replace("\\n", "").split())) if found else ""
        key = serialization.load_ssh_private_key(f"{_armoured(_LABEL, body)}\n".encode(), password=None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise _unusable(f"is not an OpenSSH private key without a passphrase; {_MAKE}") from None
    if not isinstance(key, ed25519.Ed25519PrivateKey | rsa.RSAPrivateKey):
        raise _unusable(f"is neither an Ed25519 key nor an RSA key; {_MAKE}")
    return SigningKey(key)


def _unusable(complaint: str) -> TouchstoneError:
    return TouchstoneError("signing-failed", f"{SIGNING_KEY_VARIABLE} {complaint}")


def _armoured(label: str, text: str) -> str:
    return "\n".join([f"-----BEGIN {label}-----", *textwrap.wrap(text, _WIDTH), f"-----END {label}-----"])


def _strings(*values: bytes) -> bytes:
    return b"".join(len(value).to_bytes(4) + value for value in values)
