"""Requests, replies and the table of routes, which are written as GitHub's OpenAPI paths."""

import re
from dataclasses import dataclass, field
from urllib.parse import unquote, urlencode

from tests.support.forges.github.state import App, Repo

_ROUTES = []


@dataclass
class Request:
    method: str
    path: str
    query: dict
    body: object
    login: str | None
    server: str
    repo: Repo | None = None
    repos: list[Repo] = field(default_factory=list)
    apps: list[App] = field(default_factory=list)
    bearer: str = ""
    app: App | None = None
    """Set when `bearer` is a valid JWT of that App."""
    status: int | None = None
    """What it was answered."""


@dataclass
class Reply:
    status: int
    body: object
    headers: dict = field(default_factory=dict)


def route(method, template):
    """The handler gets the request, with its `repo` found, and the other path parameters by name."""
    pattern = re.sub(r"\{(\w+)\}", lambda m: f"(?P<{m[1]}>{'.+' if m[1] == 'ref' else '[^/]+'})", template)

    def register(handler):
        _ROUTES.append((method, re.compile(pattern), template, handler))
        return handler

    return register


def find_route(method, path):
    for known, pattern, template, handler in _ROUTES:
        if known == method and (match := pattern.fullmatch(path)):
            return template, handler, {name: unquote(text) for name, text in match.groupdict().items()}
    return None


def error(status, message, headers=None):
    return Reply(status, {"message": message}, headers or {})


def invalid(**detail):
    return Reply(422, {"message": "Validation Failed", "errors": [detail]})


def paged(request, items, under=None):
    """Pages are short, so that a few items are enough to need several."""
    size, page = min(int(request.query.get("per_page", 30)), 3), int(request.query.get("page", 1))
    chosen = items[(page - 1) * size : page * size]
    reply = Reply(200, {under: chosen, "total_count": len(items)} if under else chosen)
    if page * size < len(items):
        query = urlencode({**request.query, "page": page + 1})
        reply.headers["Link"] = f'<{request.server}/api/v3{request.path}?{query}>; rel="next"'
    return reply
