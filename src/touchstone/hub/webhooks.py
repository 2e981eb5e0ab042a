"""Reads a forge's webhook. All that one can do is wake a member, which then asks the forge itself."""

import hashlib
import hmac

from pydantic import BaseModel, JsonValue

from touchstone.core.hub.tokens import is_same

SIGNATURE_HEADER = "x-hub-signature-256"
GAP_SECONDS = 30
"""The least time between two such wakes of a member, since anyone may comment on a public repository."""


class _Repository(BaseModel):
    full_name: str


class _Event(BaseModel):
    repository: _Repository | None = None
    pull_request: JsonValue = None
    issue: JsonValue = None


def is_signed(body: bytes, signature: str, secret: str) -> bool:
    return is_same(signature, f"sha256={hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()}")


def member_to_wake(body: bytes) -> str | None:
    """None for any other event, such as a push: a member's own pushes would keep waking it."""
    event = _Event.model_validate_json(body)
    return event.repository.full_name if event.repository and (event.pull_request or event.issue) else None
