"""The two model APIs: where they are, how they take a key, and how they report usage."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import astuple, dataclass

from touchstone.core.catalog import ANTHROPIC, OPENAI, ApiSpec
from touchstone.engines.common.documents import Document, table, tables

# Above any budget, but small enough to price and store.
_MOST_TOKENS = 10**10


@dataclass(frozen=True)
class Tokens:
    """One model request's tokens, by how they are billed. No token is in two of the counts."""

    fresh: int = 0
    cached: int = 0
    output: int = 0
    written: int = 0
    """Tokens written to the prompt cache, for its default lifetime."""
    written_for_an_hour: int = 0

    @property
    def uncached(self) -> int:
        return self.fresh + self.written + self.written_for_an_hour

    @property
    def total(self) -> int:
        return sum(astuple(self))


def _count(usage: Document, key: str) -> int:
    value = usage.get(key)
    return min(max(value, 0), _MOST_TOKENS) if isinstance(value, int) else 0


def setting(variable: str) -> str:
    """Reads a variable, without the quotes and spaces that Compose's raw env files leave in."""
    return os.environ.get(variable, "").strip("'\" \r\n")


class Api(ABC):
    spec: ApiSpec
    required_headers: Mapping[str, str] = {}
    """Needed on a request that Touchstone makes itself. A CLI sends its own."""
    billed_routes: tuple[str, ...]
    free_routes: tuple[str, ...]
    passed_headers: tuple[str, ...]
    """Prefixes of the CLI's header names that the endpoint may see."""
    returned_headers: tuple[str, ...]
    """The endpoint's headers that the CLI may see."""

    @abstractmethod
    def root(self, path: str) -> str:
        """Turns the path of a base URL, as someone typed it, into the path that the routes are under."""

    @abstractmethod
    def key_header(self, key: str) -> dict[str, str]: ...

    @abstractmethod
    def tokens(self, reported: Document) -> list[Tokens]:
        """Reads a reply's usage: one entry for each time the model ran, since prices depend on each run's length."""

    def implied_headers(self, sent: Mapping[str, str]) -> dict[str, str]:
        """Headers that the CLI would send to its vendor, but leaves out when it talks to the broker."""
        return {}

    def credentials(self, key: str) -> dict[str, str]:
        account = {header: value for name, header in self.spec.account_variables.items() if (value := setting(name))}
        return {**self.key_header(key), **account}


class Anthropic(Api):
    spec = ANTHROPIC
    required_headers = {"anthropic-version": "2023-06-01"}
    billed_routes = ("/messages",)
    free_routes = ("/messages/count_tokens",)
    passed_headers = ("user-agent", "anthropic-version", "anthropic-beta", "x-app", "x-claude-code-")
    returned_headers = ("request-id",)

    def root(self, path: str) -> str:
        return re.sub("/v1(/messages)?$", "", path) + "/v1"

    def key_header(self, key: str) -> dict[str, str]:
        return {"x-api-key": key}

    def tokens(self, reported: Document) -> list[Tokens]:
        # The top-level figures leave out a compaction at the endpoint, which is billed too.
        itemised = [self._iteration(each) for each in tables(reported, "iterations")]
        return max([self._iteration(reported)], itemised, key=lambda runs: sum(run.total for run in runs))

    def _iteration(self, reported: Document) -> Tokens:
        written = _count(reported, "cache_creation_input_tokens")
        for_an_hour = min(_count(table(reported, "cache_creation"), "ephemeral_1h_input_tokens"), written)
        fresh, cached = _count(reported, "input_tokens"), _count(reported, "cache_read_input_tokens")
        return Tokens(fresh, cached, _count(reported, "output_tokens"), written - for_an_hour, for_an_hour)


class OpenAi(Api):
    spec = OPENAI
    billed_routes = ("/responses", "/responses/compact")
    free_routes = ("/responses/input_tokens",)
    passed_headers = (
        *("user-agent", "originator", "version", "session-id", "thread-id", "x-client-request-id"),
        *("x-codex-", "x-openai-internal-codex-"),
    )
    # Codex echoes the first to stay on one server, and uses the second to estimate how full its context is.
    returned_headers = ("x-codex-turn-state", "x-reasoning-included", "x-request-id")

    def root(self, path: str) -> str:
        path = path.removesuffix("/responses")
        # Gateways put their version anywhere: /api/v4, /v1beta/openai.
        return path if re.search(r"/v\d", path) else path + "/v1"

    def key_header(self, key: str) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"}

    def implied_headers(self, sent: Mapping[str, str]) -> dict[str, str]:
        # Without this header, a subscription cannot use the newer models.
        version = re.match(r"[^/]+/(\d[\w.+-]*)", sent.get("user-agent", ""))
        return {"version": version[1]} if version else {}

    def tokens(self, reported: Document) -> list[Tokens]:
        details = table(reported, "input_tokens_details")
        cached, written = _count(details, "cached_tokens"), _count(details, "cache_write_tokens")
        fresh = max(_count(reported, "input_tokens") - cached - written, 0)
        return [Tokens(fresh, cached, _count(reported, "output_tokens"), written)]


def api_for(spec: ApiSpec) -> Api:
    return next(api() for api in (Anthropic, OpenAi) if api.spec is spec)
