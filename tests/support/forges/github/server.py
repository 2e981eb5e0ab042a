"""Serves the REST API, GraphQL and git over HTTP, and records whatever breaks a schema."""

import base64
import hashlib
import json
import re
import subprocess
import threading
import time
import traceback
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode

import graphql

from tests.support.forges.github import administration, apps, artifacts, commits, issues, merging, rest  # noqa: F401 (importing them registers their routes)
from tests.support.forges.github.routing import Reply, Request, error, find_route
from tests.support.forges.github.schemas import Violation
from tests.support.forges.request_body import read_body
from tests.support.git import ENVIRONMENT


@dataclass
class Fault:
    """Answers in a route's place, `times` times. A `reply` of None drops the connection."""

    method: str
    path: str
    reply: Reply | None
    times: int = 1
    after_effect: bool = False


class _Unprocessable(Exception):
    """A well-formed GraphQL request that GitHub answers with an error."""


class WriteLimit:
    """A secondary limit: after each `burst` of writes, the next are refused until `seconds` have passed."""

    def __init__(self, burst, seconds):
        self._burst, self._seconds = burst, seconds
        self._accepted = self._blocked_until = self.refusals = self.too_early = 0

    def refusal(self):
        if time.monotonic() < self._blocked_until:
            self.too_early += 1
        elif self._accepted == self._burst:
            self._accepted, self._blocked_until = 0, time.monotonic() + self._seconds
        else:
            self._accepted += 1
            return None
        self.refusals += 1
        return error(403, "You have exceeded a secondary rate limit", {"Retry-After": self._seconds})


class Server(ThreadingHTTPServer):
    def __init__(self, schemas):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.schemas = schemas
        self.lock = threading.Lock()
        self.logins, self.repos, self.apps = {}, [], []
        self.requests, self.faults, self.violations = [], [], []
        self.write_limit, self.pushes = None, 0
        self.needs_sign_in = False

    def repo_named(self, slug):
        names = ((name, repo) for repo in self.repos for name in (repo.slug, *repo.former_slugs))
        return next((repo for name, repo in names if name.lower() == slug.lower()), None)

    def login_of(self, token):
        holders = (app.login for app in self.apps if apps.live_grant([app], token))
        return self.logins.get(token) or next(holders, None)

    def answer(self, request):
        with self.lock:
            self.requests.append(request)
            try:
                return self._graphql(request) if request.path == "/api/graphql" else self._rest(request)
            except Exception as fault:
                cause = fault if isinstance(fault, Violation) else traceback.format_exc()
                self.violations.append(f"{request.method} {request.path}: {cause}")
                return error(400, self.violations[-1])

    def _rest(self, request):
        # GitHub serves every repository route under the id too, which its schema leaves out.
        for repo in self.repos:
            request.path = re.sub(f"^/repositories/{repo.id}(?=/)", f"/repos/{repo.slug}", request.path)
        found = find_route(request.method, request.path)
        if found is None:
            raise Violation("the stand-in has no such route")
        template, handler, parameters = found
        self.schemas.check_request(request.method, template, request.query, request.body)
        if self.write_limit and request.method != "GET" and (refusal := self.write_limit.refusal()):
            return refusal
        fault = self._take_fault(request)
        if fault is None or fault.after_effect:
            reply = self._dispatch(request, handler, parameters)
        reply = fault.reply if fault else reply
        if reply is None:
            return None
        body = self.schemas.checked_response(request.method, template, reply.status, reply.body)
        return Reply(reply.status, body, reply.headers)

    def _take_fault(self, request):
        for fault in self.faults:
            if fault.times and fault.method == request.method and re.search(fault.path, request.path):
                fault.times -= 1
                return fault
        return None

    def _dispatch(self, request, handler, parameters):
        if handler in apps.SIGNED_ROUTES:
            request.app = apps.signer(self.apps, request.bearer)
            if request.app is None:
                return error(401, "A JSON web token could not be decoded")
        elif request.login is None and not self._is_open_to_visitors(request):
            return error(401, "Bad credentials")
        if "repo" in parameters:
            slug = f"{parameters.pop('owner')}/{parameters.pop('repo')}"
            request.repo = self.repo_named(slug)
            if request.repo is None:
                return error(404, "Not Found")
            if slug in request.repo.former_slugs:
                return _moved(request, slug)
            if status := apps.denial(self.apps, request.bearer, request.repo, *apps.needs(request)):
                return error(status, "Resource not accessible by integration")
        return handler(request, **parameters)

    def _is_open_to_visitors(self, request):
        repo = self.repo_named(request.path.removeprefix("/repos/"))
        is_public = repo and not (repo.settings.get("private") or self.needs_sign_in)
        return request.path.startswith("/app-manifests/") or (is_public and not request.bearer)

    def _graphql(self, request):
        if request.login is None:
            return error(401, "Bad credentials")
        if fault := self._take_fault(request):
            return fault.reply
        resolvers = {
            "viewer": {"login": request.login},
            "repository": lambda _, owner, name, **__: {
                "issue": lambda _, number: issues.describe(self.url, self.repo_named(f"{owner}/{name}"), number),
                "pullRequest": lambda _, number: _standing(self.repo_named(f"{owner}/{name}"), number),
                "pullRequests": lambda _, first, orderBy: _last_updated(self.repo_named(f"{owner}/{name}"), first),
            },
            "createCommitOnBranch": lambda _, input: commits.create(self, request.login, input),
            "convertPullRequestToDraft": lambda _, input: self._set_draft(input["pullRequestId"], True),
            "markPullRequestReadyForReview": lambda _, input: self._set_draft(input["pullRequestId"], False),
        }
        query, variables = request.body["query"], request.body.get("variables")
        result = graphql.graphql_sync(self.schemas.graphql, query, resolvers, variable_values=variables)
        if result.errors and isinstance(result.errors[0].original_error, _Unprocessable):
            return Reply(200, result.formatted)
        if result.errors:
            raise Violation(result.errors[0].message)
        return Reply(200, {"data": result.data})

    def _set_draft(self, node_id, draft):
        repo_id, number = map(int, node_id.split("_")[1:])
        repo = self.repos[repo_id - 1]
        if draft and not repo.allows_drafts:
            raise _Unprocessable("Draft pull requests are not supported in this repository.")
        repo.numbered(number).draft = draft
        return {}


def _standing(repo, number):
    repo.follow_branches()
    pull = repo.numbered(number)
    contexts = [
        {"__typename": "StatusContext", "context": name, "state": status["state"].upper()}
        for (commit, name), status in repo.statuses.items()
        if commit == pull.head
    ] + [
        {"__typename": "CheckRun", "databaseId": run["id"], "status": run["status"].upper()}
        | {"conclusion": run["conclusion"] and run["conclusion"].upper()}
        for run in repo.check_runs
        if run["head_sha"] == pull.head
    ]
    # The contexts say all that tests rely on, so the summary is not worked out.
    rollup = {"state": "EXPECTED", "contexts": {"totalCount": len(contexts), "nodes": contexts}} if contexts else None
    return {
        **{"reviewDecision": pull.review_decision, "mergeQueue": pull.merge_queue, "number": number},
        **{"state": pull.state.upper(), "isDraft": pull.draft, "headRefOid": pull.head, "baseRefName": pull.base},
        "updatedAt": max(pull.created_at, pull.ended_at or "", *(said.at for said in pull.comments)),
        **{"title": pull.title, "body": pull.body or "", "labels": {"nodes": [{"name": n} for n in pull.labels]}},
        "comments": {"totalCount": len(pull.comments), "nodes": [{} for _ in pull.comments]},
        "reviews": {"totalCount": len(pull.reviews), "nodes": [{"state": said.state} for said in pull.reviews]},
        "commits": {"nodes": [{"commit": {"statusCheckRollup": rollup}}]},
    }


def _last_updated(repo, first):
    pulls = [_standing(repo, pull.number) for pull in repo.pulls]
    return {"nodes": sorted(pulls, key=lambda pull: pull["updatedAt"], reverse=True)[:first]}


def _conditional(request, reply, known):
    if request.method != "GET" or reply.status != 200:
        return reply
    # GitHub's tag covers the body and the token. Ours covers the link too when short pages hide that one is full.
    link = reply.headers.get("Link") if int(request.query.get("per_page", 30)) > 3 else None
    etag = f'W/"{hashlib.sha256(json.dumps([reply.body, link, request.bearer]).encode()).hexdigest()}"'
    return (
        Reply(304, None, {"ETag": etag}) if etag == known else Reply(200, reply.body, {**reply.headers, "ETag": etag})
    )


def _moved(request, slug):
    location = f"{request.server}/api/v3{request.path.replace(slug, request.repo.slug)}"
    query = "?" + urlencode(request.query) if request.query else ""
    return error(301 if request.method == "GET" else 307, "Moved Permanently", {"Location": location + query})


class _Handler(BaseHTTPRequestHandler):
    def respond(self):
        path, _, query = self.path.partition("?")
        content = read_body(self)
        if match := re.fullmatch(r"/([^/]+/[^/]+)\.git(/.+)", path):
            return self._git(*match.groups(), query, content)
        body = json.loads(content) if content else None
        path = path.removeprefix("/api/v3") if path.startswith("/api/") else f"/outside-the-api{path}"
        request = Request(self.command, path, dict(parse_qsl(query)), body, self._login(), self.server.url)
        request.bearer, request.repos = self._token(), self.server.repos
        request.apps = self.server.apps
        if reply := self.server.answer(request):
            reply = _conditional(request, reply, self.headers.get("If-None-Match"))
            request.status = reply.status
            headers = {"Content-Type": "application/json", **reply.headers}
            self._send(reply.status, headers, b"" if reply.body is None else json.dumps(reply.body).encode())
        return None

    do_GET = do_POST = do_PATCH = do_PUT = do_DELETE = respond

    def log_message(self, *_):
        pass

    def _login(self):
        return self.server.login_of(self._token())

    def _token(self):
        scheme, _, token = self.headers.get("Authorization", "").partition(" ")
        return base64.b64decode(token).decode().partition(":")[2] if scheme == "Basic" else token

    def _git(self, slug, rest_of_path, query, content):
        login, repo = self._login(), self.server.repo_named(slug)
        if login is None:
            return self._send(401, {"WWW-Authenticate": 'Basic realm="GitHub"'}, b"")
        if repo is None:
            return self._send(404, {}, b"")
        level = "write" if "git-receive-pack" in rest_of_path + query else "read"
        if status := apps.denial(self.server.apps, self._token(), repo, "contents", level):
            return self._send(status, {}, b"")
        self.server.pushes += level == "write"
        cgi = {
            **{"GIT_PROJECT_ROOT": str(repo.folder), "GIT_HTTP_EXPORT_ALL": "1", "REMOTE_USER": login},
            **{"REQUEST_METHOD": self.command, "PATH_INFO": rest_of_path, "QUERY_STRING": query},
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
            "HTTP_GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
        }
        done = subprocess.run(["git", "http-backend"], env=ENVIRONMENT | cgi, input=content, capture_output=True)
        head, _, body = done.stdout.partition(b"\r\n\r\n")
        headers = dict(row.split(": ", 1) for row in head.decode().splitlines())
        return self._send(int(headers.pop("Status", "200")[:3]), headers, body)

    def _send(self, status, headers, content):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(content)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)
