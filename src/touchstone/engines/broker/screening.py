"""Refuses requests that would use the endpoint to reach the web, the account's data or uncounted work."""

import re
from collections.abc import Iterator

from touchstone.engines.common.documents import Document

_FORBIDDEN_OPTIONS = (
    *("mcp_servers", "container", "plugins", "web_search_options"),
    *("background", "conversation", "previous_response_id", "prompt"),
)
# The CLI runs these itself. Any other kind of tool runs at the endpoint, as do kinds yet to be invented.
_CLIENT_TOOL = re.compile(r"custom|function|namespace|local_shell|apply_patch|tool_search\w*")
_SERVER_BLOCK = re.compile("web_|mcp|code_execution|code_interpreter|file_search|item_reference")
_SCHEMA_KEYS = ("input_schema", "parameters", "schema")


def objection(request: Document) -> str | None:
    """What the request asks for that it may not have, if anything."""
    for key, value in request.items():
        if key.casefold() in _FORBIDDEN_OPTIONS and value:
            return f"the {key.casefold()} option"
    return next(_objections(request), None)


def _objections(node: object, parent: str = "") -> Iterator[str]:
    if isinstance(node, list):
        for item in node:
            yield from _objections(item, parent)
    elif isinstance(node, dict):
        # Some gateways match keys in any letter case.
        for key, value in ((name.casefold(), value) for name, value in node.items()):
            if found := _field_objection(parent, key, value):
                yield found
            is_arguments = key == "input" and parent == "content" and node.get("type") == "tool_use"
            if key not in _SCHEMA_KEYS and not is_arguments:
                yield from _objections(value, key)


def _field_objection(parent: str, key: str, value: object) -> str | None:
    if value is None:
        return None
    if key == "type":
        kind = str(value)
        if _SERVER_BLOCK.match(kind) or (parent == "tools" and not _CLIENT_TOOL.fullmatch(kind)):
            return "a tool that runs at the endpoint"
    if key in ("url", "image_url", "file_url") and not str(value).startswith("data:"):
        return "content from a URL"
    return "a stored file" if key == "file_id" else None
