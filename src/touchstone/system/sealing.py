"""Encrypts state that leaves its folder, such as a backup, with AES-256-GCM."""

import os

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.kdf.scrypt import Scrypt

from touchstone.core.errors import TouchstoneError
from touchstone.system.secrets import read_secret

KEY_VARIABLE = "TOUCHSTONE_STATE_KEY"
_MAGIC = b"touchstone-sealed-1\n"
_SALT_BYTES, _NONCE_BYTES = 16, 12
_SHORTEST_KEY = 16


def is_sealed(content: bytes) -> bool:
    return content.startswith(_MAGIC)


def seal(content: bytes, context: str) -> bytes:
    """Encrypts `content`. `context` says what it is and whose; it is not stored, and decrypting needs the same one."""
    salt, nonce = os.urandom(_SALT_BYTES), os.urandom(_NONCE_BYTES)
    return _MAGIC + salt + nonce + _cipher(salt).encrypt(nonce, content, context.encode())


def unseal(envelope: bytes, context: str) -> bytes:
    body = envelope.removeprefix(_MAGIC)
    salt, rest = body[:_SALT_BYTES], body[_SALT_BYTES:]
    try:
        return _cipher(salt).decrypt(rest[:_NONCE_BYTES], rest[_NONCE_BYTES:], context.encode())
    except (InvalidTag, ValueError):
        message = f"cannot be decrypted: {KEY_VARIABLE} is not the key that made it, or it was changed or misplaced"
        raise TouchstoneError("envelope-refused", message) from None


def _cipher(salt: bytes) -> AESGCM:
    secret = read_secret(KEY_VARIABLE) or ""
    if len(secret) < _SHORTEST_KEY:
        fix = "`openssl rand -base64 32` makes one"
        raise TouchstoneError("state-key-missing", f"set {KEY_VARIABLE} to {_SHORTEST_KEY} characters or more; {fix}")
    return AESGCM(Scrypt(salt, length=32, n=2**15, r=8, p=1).derive(os.fsencode(secret)))
