"""Finds credentials that were pasted into configuration, and keeps them out of messages."""

import re
from collections.abc import Iterator
from functools import lru_cache

from touchstone.config.toml.lines import Key
from touchstone.core import credentials

_SECRET_WORD = r"(?:(?:api|access|private|secret|auth)[_-]?key|token|secret|passw(?:or)?d|passphrase|credentials?)"
_SECRET_NAME = re.compile(rf"(?:{_SECRET_WORD}|^authorization)$", re.IGNORECASE)
# `ssh://git@host` names an account, but before a web host a lone word is usually a token.
_USERINFO = re.compile(r"(?<=://)[^\s/@:]*:[^\s/]+(?=@)|(?:(?<=http://)|(?<=https://))[^\s/]+(?=@)")
_LOCAL = re.compile(r"(?<=://)[^\s/@]*@(?=(?:localhost|127\.0\.0\.1)(?:[:/]|$))")


def pasted_credentials(value: object, key: Key = (), *, by_name: bool = True) -> Iterator[Key]:
    """The key of each credential in `value`."""
    if isinstance(value, dict) and key[-1:] == ("env",) and not {"gates", "validation"}.isdisjoint(key):
        # Tests commonly need a made-up SECRET_KEY, or the password of a database that starts with them.
        yield from ((*key, name) for name, item in value.items() if _holds_credential(_LOCAL.sub("", str(item))))
    elif isinstance(value, dict):
        for name, item in value.items():
            if _holds_credential(name) or (by_name and _SECRET_NAME.search(name) and _is_filled(item)):
                yield (*key, name)
            else:
                yield from pasted_credentials(item, (*key, name), by_name=by_name)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from pasted_credentials(item, (*key, index), by_name=by_name)
    elif isinstance(value, str) and _holds_credential(value):
        yield key


def hide(text: str) -> str:
    return _USERINFO.sub("<redacted>", credentials.redact(text))


@lru_cache(maxsize=1024)
def _holds_credential(text: str) -> bool:
    return bool(credentials.find_credentials(text) or _USERINFO.search(text))


def _is_filled(value: object) -> bool:
    # A table may be named for anything: a loop called `hardcoded-secret` is no credential.
    return any(map(_is_filled, value)) if isinstance(value, list) else isinstance(value, str) and bool(value)
