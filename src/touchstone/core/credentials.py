"""Recognises credentials in text, by their value or by a vendor's well-known shape."""

import base64
import re
from collections.abc import Iterable

_SHAPES = re.compile(
    r"\b(?:gh[pousr]_[A-Za-z0-9][\w.-]{29,}"
    r"|github_pat_\w{30,}"
    r"|glpat-[\w-]{20,}"
    r"|sk-(?:ant|proj|svcacct|admin|or)-[\w-]{20,}"
    r"|sk-[A-Za-z0-9]{32,}"
    r"|[sr]k_live_[A-Za-z0-9]{20,}"
    r"|(?:AKIA|ASIA)(?![A-Z0-9]{9}EXAMPLE)[A-Z0-9]{16}\b"
    r"|AIza[\w-]{35}"
    r"|xox[abprs]-[A-Za-z0-9-]{20,}"
    r"|nsec1[a-z0-9]{58}"
    r"|npm_[A-Za-z0-9]{36}"
    r"|pypi-AgE[\w-]{50,})"
    r"|-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----(?:[\s+]|\\n)+[A-Za-z0-9/=](?:[A-Za-z0-9+/=\s]|\\n){40,}",
    re.ASCII,
)
# Anything shorter would match ordinary words.
_SHORTEST_SECRET = 8


def spellings(secret: str) -> set[str]:
    """The secret as it is, in hexadecimal, and as it appears at each offset of base64 text."""
    if len(secret) < _SHORTEST_SECRET:
        return set()
    raw = secret.encode(errors="replace")
    encoded = (base64.b64encode(b"\0" * offset + raw).decode() for offset in range(3))
    shifted = {text[(0, 2, 3)[offset] : -4] for offset, text in enumerate(encoded)}
    return {secret, raw.hex(), *(text for text in shifted if len(text) >= _SHORTEST_SECRET)}


def find_credentials(text: str, known: Iterable[str] = ()) -> set[str]:
    return {value for value in known if value in text} | set(_SHAPES.findall(text))


def redact(text: str, known: Iterable[str] = ()) -> str:
    for value in sorted(find_credentials(text, known), key=len, reverse=True):
        text = text.replace(value, "<redacted>")
    return text
