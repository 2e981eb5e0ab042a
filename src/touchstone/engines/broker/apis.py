"""The two model APIs: where they are, how they take a key, and how they report usage."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

from touchstone.core.usage import Usage

Document = Mapping[str, Any]


def table(document: Document, key: str) -> Document:
    value = document.get(key)
    return value if isinstance(value, dict) else {}


def _count(usage: Document, key: str) -> int:
    value = usage.get(key)
    return max(value, 0) if isinstance(value, int) else 0


class Api(ABC):
    vendor_url: str
    url_variable: str
    billed_routes: tuple[str, ...]
    free_routes: tuple[str, ...]
    passed_headers: tuple[str, ...]
    """Prefixes of the CLI's header names that the endpoint may see."""

    @abstractmethod
    def root(self, path: str) -> str:
        """The path that routes are under, from the path of a base URL as someone typed it."""

    @abstractmethod
    def credentials(self, key: str) -> dict[str, str]: ...

    @abstractmethod
    def usage(self, reported: Document) -> Usage: ...


class Anthropic(Api):
    vendor_url = "https://api.anthropic.com"
    url_variable = "ANTHROPIC_BASE_URL"
    billed_routes = ("/messages",)
    free_routes = ("/messages/count_tokens",)
    passed_headers = ("user-agent", "anthropic-version", "anthropic-beta", "x-app", "x-claude-code-")

    def root(self, path: str) -> str:
        return re.sub("/v1(/messages)?$", "", path) + "/v1"

    def credentials(self, key: str) -> dict[str, str]:
        return {"x-api-key": key}

    def usage(self, reported: Document) -> Usage:
        fresh = _count(reported, "input_tokens") + _count(reported, "cache_creation_input_tokens")
        return Usage(fresh, _count(reported, "cache_read_input_tokens"), _count(reported, "output_tokens"))


class OpenAi(Api):
    vendor_url = "https://api.openai.com/v1"
    url_variable = "OPENAI_BASE_URL"
    billed_routes = ("/responses", "/responses/compact")
    free_routes = ("/responses/input_tokens",)
    passed_headers = (
        *("user-agent", "originator", "session-id", "thread-id", "x-client-request-id"),
        *("x-codex-", "x-openai-internal-codex-"),
    )

    def root(self, path: str) -> str:
        path = path.removesuffix("/responses")
        # Gateways put their version anywhere: /api/v4, /v1beta/openai.
        return path if re.search(r"/v\d", path) else path + "/v1"

    def credentials(self, key: str) -> dict[str, str]:
        account = {
            "openai-organization": os.environ.get("OPENAI_ORGANIZATION", "").strip("'\" \r\n"),
            "openai-project": os.environ.get("OPENAI_PROJECT", "").strip("'\" \r\n"),
        }
        return {"authorization": f"Bearer {key}", **{name: text for name, text in account.items() if text}}

    def usage(self, reported: Document) -> Usage:
        cached = _count(table(reported, "input_tokens_details"), "cached_tokens")
        fresh = max(_count(reported, "input_tokens") - cached, 0)
        return Usage(fresh, cached, _count(reported, "output_tokens"))
