"""Serves the REST API and git under a path prefix, and records each request or reply that GitLab would not know."""

import base64
import json
import re
import subprocess
import threading
import traceback
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlencode

from tests.support.forges.gitlab import rest, shapes
from tests.support.forges.gitlab.state import DEVELOPER, Refusal
from tests.support.forges.request_body import read_body
from tests.support.git import ENVIRONMENT

PREFIX = "/gitlab"
_PAGE_SIZE = 3


class Server(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}{PREFIX}"
        self.lock = threading.RLock()
        self.logins, self.projects, self.shared, self.violations = {}, [], [], []
        self.needs_sign_in = False
        self.lost_replies = []
        """Each is a method and a path's end. The next such request takes effect, and is answered with a 502."""

    def project_named(self, name):
        names = ((known, each) for each in self.projects for known in (str(each.id), each.slug, *each.former_slugs))
        return next((each for known, each in names if known.lower() == name.lower()), None)

    def answer(self, method, path, given, token):
        """Gives a status, a body and headers."""
        try:
            with self.lock:
                reply = self._answer(method, path, given, token)
        except Refusal as refusal:
            return refusal.status, {"message": refusal.message}, {}
        except Exception:
            self.violations.append(f"{method} {path}: {traceback.format_exc()}")
            return 400, {"error": self.violations[-1]}, {}
        if lost := next((each for each in self.lost_replies if each[0] == method and path.endswith(each[1])), None):
            self.lost_replies.remove(lost)
            return 502, "Bad Gateway", {}
        return reply

    def _answer(self, method, path, given, token):
        routes = ((pattern.fullmatch(path), *more) for known, pattern, *more in rest.ROUTES if known == method)
        match, shape, takes, handler = next(each for each in routes if each[0])
        assert given.keys() <= takes, f"unknown parameters {given.keys() - takes}"
        parts = {name: unquote(text) for name, text in match.groupdict().items()}
        call = rest.Call(self, self.logins.get(token), given)
        if call.by is None and (token or "project" not in parts):
            raise Refusal(401, "401 Unauthorized")
        if name := parts.pop("project", None):
            call.project = rest.found(self._visible(name, call.by), "Project")
            if name in call.project.former_slugs:
                if method != "GET":
                    raise Refusal(405, "Non GET methods are not allowed for moved projects")
                moved = re.sub("^/projects/[^/]+", f"/projects/{call.project.id}", path)
                return 301, "This resource has been moved permanently", {"Location": f"{self.url}/api/v4{moved}"}
            if not rest.may_write(call, method):
                raise Refusal(403, "403 Forbidden")
        if kind := parts.pop("kind", None):
            number = int(parts.pop("iid"))
            call.item = rest.found(next((each for each in getattr(call.project, kind) if each.iid == number), None), "")
        body = shapes.held_to(shape, handler(call, **parts))
        return self._page(path, given, body) if shape.startswith("[") else (201 if method == "POST" else 200, body, {})

    def _visible(self, name, by):
        project = self.project_named(name)
        is_open = project and project.settings["visibility"] == "public" and not self.needs_sign_in
        return project if by or is_open else None

    def _page(self, path, given, items):
        """Pages are short, so that a few items are enough to need several."""
        size, page = min(int(given.get("per_page", 20)), _PAGE_SIZE), int(given.get("page", 1))
        has_more = page * size < len(items)
        headers = {
            "X-Page": page,
            "X-Per-Page": size,
            "X-Total": len(items),
            "X-Next-Page": page + 1 if has_more else "",
        }
        if has_more:
            headers["Link"] = f'<{self.url}/api/v4{path}?{urlencode(given | {"page": page + 1})}>; rel="next"'
        return 200, items[(page - 1) * size : page * size], headers

    def serve_git(self, slug, token, cgi, content):
        by, project = self.logins.get(token), self.project_named(slug)
        if by is None:
            return 401, b"", {"WWW-Authenticate": 'Basic realm="GitLab"'}
        if project is None:
            return 404, b"", {}
        if "git-receive-pack" in cgi["PATH_INFO"] + cgi["QUERY_STRING"] and project.roles[by] < DEVELOPER:
            return 403, b"", {}
        place = {"GIT_PROJECT_ROOT": str(project.folder), "GIT_HTTP_EXPORT_ALL": "1", "REMOTE_USER": by}
        done = subprocess.run(
            ["git", "http-backend"], env=ENVIRONMENT | cgi | place, input=content, capture_output=True
        )
        if cgi["PATH_INFO"] == "/git-receive-pack":
            with self.lock:
                project.after_push()
        head, _, body = done.stdout.partition(b"\r\n\r\n")
        headers = dict(row.split(": ", 1) for row in head.decode().splitlines())
        return int(headers.pop("Status", "200")[:3]), body, headers


class _Handler(BaseHTTPRequestHandler):
    def respond(self):
        path, _, query = self.path.partition("?")
        content = read_body(self)
        if match := re.fullmatch(rf"{PREFIX}/api/v4(/.*)", path):
            given = dict(parse_qsl(query)) | (json.loads(content) if content else {})
            status, body, headers = self.server.answer(self.command, match[1], given, self._token())
            kind, text = ("text/plain", body) if isinstance(body, str) else ("application/json", json.dumps(body))
            self._send(status, text.encode(), {"Content-Type": kind, **headers})
        elif match := re.fullmatch(rf"{PREFIX}/(.+?)\.git(/.+)", path):
            cgi = {"REQUEST_METHOD": self.command, "PATH_INFO": match[2], "QUERY_STRING": query}
            cgi["CONTENT_TYPE"] = self.headers.get("Content-Type", "")
            cgi["HTTP_CONTENT_ENCODING"] = self.headers.get("Content-Encoding", "")
            cgi["HTTP_GIT_PROTOCOL"] = self.headers.get("Git-Protocol", "")
            self._send(*self.server.serve_git(match[1], self._token(), cgi, content))
        else:
            self._send(404, b"", {})

    do_GET = do_POST = do_PUT = do_DELETE = respond

    def log_message(self, *_):
        pass

    def _token(self):
        scheme, _, token = self.headers.get("Authorization", "").partition(" ")
        password = base64.b64decode(token).decode().partition(":")[2] if scheme == "Basic" else token
        return self.headers.get("PRIVATE-TOKEN", password)

    def _send(self, status, content, headers):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(content)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)
