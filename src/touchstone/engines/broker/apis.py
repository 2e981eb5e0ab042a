"""The model APIs: where they are, how they take a key, and how their replies report usage and end."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import astuple, dataclass
from typing import NamedTuple

from touchstone.core.catalog import ANTHROPIC, CHAT, GEMINI, OPENAI, ApiSpec
from touchstone.engines.broker import screening
from touchstone.engines.common.documents import Document, table, tables

# Above any budget, but small enough to price and store.
_MOST_TOKENS = 10**10
TIER_KEYS = ("service_tier", "speed")
_LAST_EVENTS = ("message_delta", "message_stop", "response.completed", "response.incomplete")
# The tools of Codex, OpenCode and Gemini CLI that run a command or edit a file.
_WORK_TOOLS = (
    *("exec", "exec_command", "apply_patch"),
    *("bash", "edit", "write"),
    *("run_shell_command", "replace", "write_file"),
)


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


class Route(NamedTuple):
    """One of an API's routes, with the CLI's query. `model` is for an API that names the model in the path."""

    pattern: str
    query: str = ""
    model: str = ""

    @property
    def path(self) -> str:
        return self.pattern.format(model=self.model) + self.query


@dataclass(frozen=True)
class Event:
    """What one event of a stream, or the whole of an unstreamed reply, says."""

    served: Mapping[str, str]
    """The model and the tier that answered."""
    usage: Document
    usage_is_final: bool
    is_last: bool
    generated: object
    tools: list[object]
    """The names of the tools that it calls."""
    error: Document

    @property
    def work_calls(self) -> int:
        return sum(name in _WORK_TOOLS for name in self.tools)


def texts(document: Document, *keys: str) -> dict[str, str]:
    return {key: value for key in keys if isinstance(value := document.get(key), str) and value}


def _error(document: Document) -> Document:
    """Ollama's is a bare string."""
    return table(document, "error") or texts(document, "error")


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
    base_path = ""
    """What a client expects its base URL to end with."""
    stop_status = 429
    """With `insufficient_quota`, the one reply that neither Codex nor Claude Code retries."""

    @abstractmethod
    def root(self, path: str) -> str:
        """Turns the path of a base URL, as someone typed it, into the path that the routes are under."""

    @abstractmethod
    def key_header(self, key: str) -> dict[str, str]: ...

    @abstractmethod
    def tokens(self, reported: Document) -> list[Tokens]:
        """Reads a reply's usage: one entry for each time the model ran, since prices depend on each run's length."""

    def route(self, path: str) -> Route | None:
        """The route that a CLI's request is for, unless the broker does not forward it."""
        routes = (
            Route(each, query) for each in (*self.billed_routes, *self.free_routes) for query in ("", "?beta=true")
        )
        return next((route for route in routes if path == f"/v1{route.path}"), None)

    def find_forbidden(self, request: Document) -> str | None:
        return screening.find_forbidden(request)

    def asking_for_usage(self, request: Document) -> Document:
        return request

    def as_asked(self, request: Document, stream: bytes) -> bytes:
        """A stream without what only `asking_for_usage` asked for."""
        return stream

    def read(self, event: Document) -> Event:
        """Messages and Responses both name each event's type."""
        kind = event.get("type")
        subject = table(event, "message") or table(event, "response") or event
        usage = table(subject, "usage")
        items = [table(event, "item"), table(event, "content_block"), *tables(event, "content")]
        return Event(
            served=texts(subject, "model", *TIER_KEYS) | texts(usage, *TIER_KEYS),
            usage=usage,
            usage_is_final=kind != "message_start",
            is_last=kind in _LAST_EVENTS,
            generated=event.get("delta"),
            tools=[item["name"] for item in (*items, *tables(event, "output")) if "name" in item],
            error=_error(subject) or (event if kind == "error" else {}),
        )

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
    base_path = "/v1"
    billed_routes: tuple[str, ...] = ("/responses", "/responses/compact")
    free_routes: tuple[str, ...] = ("/responses/input_tokens",)
    passed_headers: tuple[str, ...] = (
        *("user-agent", "originator", "version", "session-id", "thread-id", "x-client-request-id"),
        *("x-codex-", "x-openai-internal-codex-"),
    )
    # Codex echoes the first to stay on one server, and uses the second to estimate how full its context is.
    returned_headers: tuple[str, ...] = ("x-codex-turn-state", "x-reasoning-included", "x-request-id")

    def root(self, path: str) -> str:
        path = path.removesuffix(self.billed_routes[0])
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


class Chat(OpenAi):
    """OpenAI's Chat Completions, which most gateways and local servers speak."""

    spec = CHAT
    stop_status = 400  # Its clients retry any 429.
    billed_routes = ("/chat/completions",)
    free_routes = ()
    passed_headers = ("user-agent",)
    returned_headers = ("x-request-id",)

    def implied_headers(self, sent: Mapping[str, str]) -> dict[str, str]:
        return {}

    def asking_for_usage(self, request: Document) -> Document:
        """A stream reports no usage unless the request asks for it."""
        # Some gateways match keys in any letter case.
        if not any(value for key, value in request.items() if key.casefold() == "stream"):
            return request
        kept = {key: value for key, value in request.items() if key.casefold() != "stream_options"}
        return {**kept, "stream_options": {"include_usage": True}}

    def as_asked(self, request: Document, stream: bytes) -> bytes:
        # The event with the usage has no choice, and a client that did not ask for it may take the first of each.
        if table(request, "stream_options").get("include_usage"):
            return stream
        return re.sub(rb'(?m)^data:.*?"choices": ?\[\].*\n(\r?\n)?', b"", stream)

    def read(self, event: Document) -> Event:
        choices = tables(event, "choices")
        said = [each for choice in choices if (each := table(choice, "delta") or table(choice, "message"))]
        calls = [table(call, "function") for each in said for call in tables(each, "tool_calls")]
        is_last = any(choice.get("finish_reason") for choice in choices)
        words = (text for each in said for text in texts(each, "content", "reasoning", "reasoning_content").values())
        return Event(
            served=texts(event, "model", *TIER_KEYS),
            usage=table(event, "usage"),
            # Some servers give running totals with every event.
            usage_is_final=is_last or not any(any(each.values()) for each in said),
            is_last=is_last,
            generated="".join([*words, *(str(call.get("arguments", "")) for call in calls)]),
            tools=[call["name"] for call in calls if call.get("name")],
            error=_error(event) or next(filter(None, map(_error, choices)), {}),
        )

    def tokens(self, reported: Document) -> list[Tokens]:
        details, prompt = table(reported, "prompt_tokens_details"), _count(reported, "prompt_tokens")
        cached, written = _count(details, "cached_tokens"), _count(details, "cache_write_tokens")
        # Some endpoints count reasoning only in the total.
        output = max(_count(reported, "completion_tokens"), _count(reported, "total_tokens") - prompt)
        return [Tokens(max(prompt - cached - written, 0), cached, output, written)]


class Gemini(Api):
    spec = GEMINI
    stop_status = 400  # Its clients retry any 429.
    billed_routes = ("/models/{model}:generateContent", "/models/{model}:streamGenerateContent")
    free_routes = ("/models/{model}:countTokens",)
    passed_headers = ("user-agent", "x-goog-api-client")
    returned_headers = ()

    def root(self, path: str) -> str:
        return path if re.search(r"/v\d\w*$", path) else path + "/v1beta"

    def key_header(self, key: str) -> dict[str, str]:
        return {"x-goog-api-key": key}

    def route(self, path: str) -> Route | None:
        # Without `alt=sse`, a stream is one JSON array, which cannot be counted as it arrives.
        methods = r"(generateContent|countTokens)|(streamGenerateContent)(\?alt=sse)"
        found = re.fullmatch(rf"/v1(?:beta)?/models/(\w[\w.-]{{0,199}}):(?:{methods})", path, re.ASCII)
        return Route(f"/models/{{model}}:{found[2] or found[3]}", found[4] or "", found[1]) if found else None

    def find_forbidden(self, request: Document) -> str | None:
        return screening.find_forbidden_in_gemini(request)

    def read(self, event: Document) -> Event:
        candidates = tables(event, "candidates")
        parts = [part for each in candidates for part in tables(table(each, "content"), "parts")]
        calls = [call for part in parts if (call := table(part, "functionCall"))]
        is_blocked = "blockReason" in table(event, "promptFeedback")
        is_last = is_blocked or any(each.get("finishReason") for each in candidates)
        usage = table(event, "usageMetadata")
        served = {"model": event.get("modelVersion"), "service_tier": usage.get("serviceTier")}
        return Event(
            served=texts(served, *served),
            usage=usage,
            # Every event has running totals.
            usage_is_final=is_last or not candidates,
            is_last=is_last,
            generated="".join(str(part.get("text") or part.get("functionCall") or "") for part in parts),
            tools=[call.get("name") for call in calls],
            error=_error(event),
        )

    def tokens(self, reported: Document) -> list[Tokens]:
        prompt = _count(reported, "promptTokenCount") + _count(reported, "toolUsePromptTokenCount")
        cached = _count(reported, "cachedContentTokenCount")
        output = _count(reported, "candidatesTokenCount") + _count(reported, "thoughtsTokenCount")
        return [Tokens(max(prompt - cached, 0), cached, output)]


def api_for(spec: ApiSpec) -> Api:
    return next(api() for api in (Anthropic, OpenAi, Chat, Gemini) if api.spec is spec)
