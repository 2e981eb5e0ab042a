"""The hub's credentials. Each is derived from its key, so a hub that has lost its volume still knows them."""

import hmac
import secrets

SHORTEST_KEY = 32


def new_key() -> str:
    return secrets.token_hex(32)


def member_token(key: str, slug: str) -> str:
    return f"{slug.lower()}:{_derived(key, f'member {slug.lower()}')}"


def operator_token(key: str) -> str:
    return _derived(key, "operator")


def campaign_token(key: str) -> str:
    """This token can change members' code.

    Unlike the operator's, it does not open the dashboard and is never printed.
    """
    return _derived(key, "campaigns")


def webhook_secret(key: str) -> str:
    return _derived(key, "webhook")


def assignment_id(key: str, kind: str, content: str) -> str:
    """The id is published in pull requests, so it must not reveal `content`."""
    return f"{kind}-{_derived(key, f'{kind} {content}')[:12]}"


def claimed_slug(token: str) -> str:
    return token.rpartition(":")[0]


def is_same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode(errors="replace"))


def _derived(key: str, purpose: str) -> str:
    return hmac.digest(key.encode(), purpose.encode(errors="replace"), "sha256").hex()
