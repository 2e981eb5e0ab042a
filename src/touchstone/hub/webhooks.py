"""Reads a forge's webhook. All that one can do is wake a member, which then asks the forge itself."""

import hashlib
import hmac
from collections.abc import Mapping

from pydantic import BaseModel, JsonValue

from touchstone.core.hub.tokens import is_same

_SIGNATURE_HEADER, _TOKEN_HEADER = "x-hub-signature-256", "x-gitlab-token"
_KINDS_THAT_WAKE = ("merge_request", "note", "issue", "work_item")
GAP_SECONDS = 30
"""The least time between two such wakes of a member, since anyone may comment on a public repository."""


class _Repository(BaseModel):
    full_name: str | None = None
    path_with_namespace: str | None = None


class _Event(BaseModel):
    """The first two fields are GitLab's."""

    object_kind: str | None = None
    project: _Repository | None = None
    repository: _Repository | None = None
    pull_request: JsonValue = None
    issue: JsonValue = None


def is_authentic(body: bytes, headers: Mapping[str, str], secret: str) -> bool:
    """GitLab sends the secret itself, where the others sign with it."""
    signature = f"sha256={hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()}"
    return is_same(headers.get(_SIGNATURE_HEADER, ""), signature) or is_same(headers.get(_TOKEN_HEADER, ""), secret)


def member_to_wake(body: bytes) -> str | None:
    """None for any other event, such as a push: a member's own pushes would keep waking it."""
    event = _Event.model_validate_json(body)
    if event.project and event.object_kind in _KINDS_THAT_WAKE:
        return event.project.path_with_namespace
    return event.repository.full_name if event.repository and (event.pull_request or event.issue) else None
