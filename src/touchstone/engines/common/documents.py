"""Reads the JSON of a CLI, an endpoint or a login, which may have any shape."""

import json
from collections.abc import Mapping
from typing import Any

Document = Mapping[str, Any]


def json_object(data: bytes) -> Document:
    """Empty for anything but a JSON object."""
    try:
        document = json.loads(data.decode(errors="replace"))
    except (ValueError, RecursionError):
        return {}
    return document if isinstance(document, dict) else {}


def table(document: Document, key: str) -> Document:
    value = document.get(key)
    return value if isinstance(value, dict) else {}


def tables(document: Document, key: str) -> list[Document]:
    value = document.get(key)
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
