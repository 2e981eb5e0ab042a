"""Checks an agent's requests: no web access, account data or unmetered work, and no switch to another model."""

import re
from collections.abc import Iterator

from touchstone.engines.common.documents import Document, tables

_FORBIDDEN_OPTIONS = (
    *("mcp_servers", "container", "plugins", "web_search_options"),
    *("background", "conversation", "previous_response_id", "prompt"),
    # What other makers, gateways and vLLM add to Chat Completions.
    *("search_parameters", "enable_search", "web_search", "data_sources", "compound_custom", "extra_body"),
    *("chat_template", "kv_transfer_params", "api_base", "base_url"),
)
# The CLI runs these itself. Any other kind of tool runs at the endpoint, as do kinds yet to be invented.
_CLIENT_TOOL = re.compile(r"custom|function|namespace|local_shell|apply_patch|tool_search\w*")
_SERVER_BLOCK = re.compile("web_|mcp|code_execution|code_interpreter|file_search|item_reference")
_SCHEMA_KEYS = ("input_schema", "parameters", "schema")
_URL_KEYS = ("url", "image_url", "file_url", "audio_url", "video_url")
_SEVERAL_REPLIES = "several replies to one request"
_GEMINI_FORBIDDEN = {
    "filedata": "content from a URL",
    "cachedcontent": "a stored conversation",
}
# The parts of a request to Gemini that hold the tools' own data, by the key that they are under.
_GEMINI_DATA = {
    "tools": ("functiondeclarations",),
    "functioncall": ("args",),
    "functionresponse": ("response",),
    "generationconfig": ("responseschema", "responsejsonschema"),
}
_PRICE_OPTIONS = (
    *("model", "service_tier", "servicetier", "speed", "inference_geo"),
    *("models", "fallbacks", "provider", "route"),  # Gateways choose a model by these too.
)


def find_forbidden(request: Document) -> str | None:
    """Names the first forbidden feature that the request uses, if any."""
    for key, value in request.items():
        # An empty table of search options turns the search on.
        if key.casefold() in _FORBIDDEN_OPTIONS and (value or (value == {} and "search" in key.casefold())):
            return f"the {key.casefold()} option"
        if key.casefold() in ("n", "n_cmpl", "best_of") and value not in (None, 1):
            return _SEVERAL_REPLIES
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
    # In Chat Completions the address is one level down, where it is checked in its turn.
    if key in _URL_KEYS and not isinstance(value, dict) and not str(value).startswith("data:"):
        return "content from a URL"
    # Some gateways fetch an address that is given in place of a file's content.
    if key in ("file_data", "data") and re.match(r"\s*\w+://", str(value)[:200]):
        return "content from a URL"
    return "a stored file" if key == "file_id" else None


def find_forbidden_in_gemini(request: Document) -> str | None:
    return next(_forbidden_in_gemini(request), None)


def _forbidden_in_gemini(node: object, parent: str = "") -> Iterator[str]:
    if isinstance(node, list):
        for item in node:
            yield from _forbidden_in_gemini(item, parent)
    elif isinstance(node, dict):
        # Google takes each key as `fileData` or as `file_data`.
        for key, value in ((name.casefold().replace("_", ""), value) for name, value in node.items()):
            if value is None or key in _GEMINI_DATA.get(parent, ()):
                continue
            if parent == "tools":
                yield "a tool that runs at the endpoint"
            if key in _GEMINI_FORBIDDEN:
                yield _GEMINI_FORBIDDEN[key]
            if key == "candidatecount" and value != 1:
                yield _SEVERAL_REPLIES
            yield from _forbidden_in_gemini(value, key)


class PinnedModel:
    """Keeps an engine call on the model and price tier that the CLI chose before any untrusted code ran.

    The configured name may be an alias, or absent, so the values come from the first request that offers tools.
    Until a model has been offered a tool, only the CLI has run. Another program may run the model's commands without
    ever offering a tool, so it is held to `model` from the start.
    """

    def __init__(self, model: str | None = None) -> None:
        self._options: Document | None = {"model": model} if model else None

    def apply(self, request: Document, *, billed: bool) -> Document:
        # Some gateways match keys in any letter case.
        asked = {key: value for key, value in request.items() if key.casefold() in _PRICE_OPTIONS}
        if self._options is None:
            if billed and offers_tools(request):
                self._options = asked
            return request
        if not billed or asked == self._options:
            return request
        return {**{key: value for key, value in request.items() if key not in asked}, **self._options}


def offers_tools(request: Document) -> bool:
    """For some models, Codex lists the tools in an item of `input` instead of at the top level."""
    return any(holder.get("tools") for holder in (request, *tables(request, "input")))
