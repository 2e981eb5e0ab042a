"""Checks an agent's requests: no web access, account data or unmetered work, and no switch to another model."""

import re
from collections.abc import Iterator

from touchstone.engines.common.documents import Document, tables

_FORBIDDEN_OPTIONS = (
    *("mcp_servers", "container", "plugins", "web_search_options"),
    *("background", "conversation", "previous_response_id", "prompt"),
)
# The CLI runs these itself. Any other kind of tool runs at the endpoint, as do kinds yet to be invented.
_CLIENT_TOOL = re.compile(r"custom|function|namespace|local_shell|apply_patch|tool_search\w*")
_SERVER_BLOCK = re.compile("web_|mcp|code_execution|code_interpreter|file_search|item_reference")
_SCHEMA_KEYS = ("input_schema", "parameters", "schema")
_PRICE_OPTIONS = (
    *("model", "service_tier", "speed", "inference_geo"),
    *("models", "fallbacks", "provider", "route"),  # Gateways choose a model by these too.
)


def find_forbidden(request: Document) -> str | None:
    """Names the first forbidden feature that the request uses, if any."""
    for key, value in request.items():
        if key.casefold() in _FORBIDDEN_OPTIONS and value:
            return f"the {key.casefold()} option"
    return next(_forbidden_in(request), None)


def _forbidden_in(node: object, parent: str = "") -> Iterator[str]:
    if isinstance(node, list):
        for item in node:
            yield from _forbidden_in(item, parent)
    elif isinstance(node, dict):
        # Some gateways match keys in any letter case.
        for key, value in ((name.casefold(), value) for name, value in node.items()):
            if found := _forbidden_field(parent, key, value):
                yield found
            is_arguments = key == "input" and parent == "content" and node.get("type") == "tool_use"
            if key not in _SCHEMA_KEYS and not is_arguments:
                yield from _forbidden_in(value, key)


def _forbidden_field(parent: str, key: str, value: object) -> str | None:
    if value is None:
        return None
    if key == "type":
        kind = str(value)
        if _SERVER_BLOCK.match(kind) or (parent == "tools" and not _CLIENT_TOOL.fullmatch(kind)):
            return "a tool that runs at the endpoint"
    if key in ("url", "image_url", "file_url") and not str(value).startswith("data:"):
        return "content from a URL"
    return "a stored file" if key == "file_id" else None


class PinnedModel:
    """Keeps an engine call on the model and price tier that the CLI chose before any untrusted code ran.

    The configured name may be an alias, or absent, so the values come from the first request that offers tools.
    Until a model has been offered a tool, only the CLI has run.
    """

    def __init__(self) -> None:
        self._options: Document | None = None

    def apply(self, request: Document, *, billed: bool) -> Document:
        # Some gateways match keys in any letter case.
        asked = {key: value for key, value in request.items() if key.casefold() in _PRICE_OPTIONS}
        if self._options is None:
            if billed and _offers_tools(request):
                self._options = asked
            return request
        if not billed or asked == self._options:
            return request
        return {**{key: value for key, value in request.items() if key not in asked}, **self._options}


def _offers_tools(request: Document) -> bool:
    """For some models, Codex lists the tools in an item of `input` instead of at the top level."""
    return any(holder.get("tools") for holder in (request, *tables(request, "input")))
