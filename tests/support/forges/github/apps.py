"""GitHub Apps: JWTs that are really verified, and installation tokens that are narrow and expire."""

import base64
import json
import re
import secrets
import time
from functools import cache

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from tests.support.forges.github.routing import Reply, error, route
from tests.support.forges.github.state import Grant

_LEVELS = (None, "read", "write")
_PERMISSION_BY_PATH = {
    "/merge": "contents",
    "/rules/": "metadata",
    "/protection": "administration",
    "/branches/": "contents",
    "/pulls": "pull_requests",
    "/comments": "pull_requests",
    "/labels": "pull_requests",
    "/git/": "contents",
    "/actions/": "actions",
    "/check-runs": "checks",
    "/status": "statuses",
}


@cache
def private_key(name="app"):
    return rsa.generate_private_key(65537, 2048)


def pem(key=None, layout=serialization.PrivateFormat.TraditionalOpenSSL, encryption=None):
    """By default, the file that GitHub gives."""
    encryption = encryption or serialization.NoEncryption()
    return (key or private_key()).private_bytes(serialization.Encoding.PEM, layout, encryption).decode()


def signer(apps, jwt):
    """The App that signed this JWT, if GitHub would accept it now."""
    try:
        header, claims, signature = (base64.urlsafe_b64decode(part + "==") for part in jwt.split("."))
        header, claims, now = json.loads(header), json.loads(claims), time.time()
        app = next(app for app in apps if str(app.id) == str(claims["iss"]))
        app.public_key.verify(signature, jwt.rpartition(".")[0].encode(), padding.PKCS1v15(), hashes.SHA256())
    except (ValueError, StopIteration, InvalidSignature):
        return None
    timely = claims["iat"] <= now < claims["exp"] <= now + 600
    return app if timely and header["alg"] == "RS256" and "=" not in jwt else None


def live_grant(apps, token):
    grants = (app.grants[token] for app in apps if token in app.grants)
    return next((grant for grant in grants if grant.expires > time.time()), None)


def needs(request):
    # Whatever its reference says, GitHub wants Issues for making a label.
    if request.method == "POST" and re.fullmatch("/repos/[^/]+/[^/]+/labels", request.path):
        return "issues", "write"
    about = re.search(r"/issues/(\d+)", request.path)
    if request.path.endswith("/issues") or (about and request.repo.numbered(about[1]) in request.repo.issues):
        return "issues", "read" if request.method == "GET" else "write"
    names = (name for part, name in _PERMISSION_BY_PATH.items() if part in request.path)
    return next(names, "metadata"), "read" if request.method == "GET" else "write"


def denial(apps, token, repo, permission, level):
    """The status with which an installation token is refused, if it is one and it is."""
    if (grant := live_grant(apps, token)) is None:
        return None
    if repo not in grant.repos:
        return 404
    return None if _allows(grant.permissions, permission, level) else 403


@route("GET", "/repos/{owner}/{repo}/installation")
def get_installation(request):
    app = request.app
    if request.repo not in app.repos:
        return error(404, "Not Found")
    installation = {
        "id": app.id + 100,
        "app_slug": app.slug,
        "account": None,
        "html_url": f"{request.server}/settings/installations/{app.id + 100}",
        "permissions": app.permissions,
        "repository_selection": app.selection,
        "suspended_at": "2026-01-02T00:00:00Z" if app.suspended else None,
    }
    return Reply(200, installation)


@route("POST", "/app/installations/{installation_id}/access_tokens")
def create_token(request, installation_id):
    app, asked = request.app, request.body or {}
    if int(installation_id) != app.id + 100 or not app.repos:
        return error(404, "Not Found")
    known = {key: repo for repo in app.repos for key in (repo.id, repo.slug.split("/")[1])}
    repos = [known.get(key) for key in (*asked.get("repositories", ()), *asked.get("repository_ids", ()))]
    permissions = asked.get("permissions", app.permissions)
    if None in repos or not all(_allows(app.permissions, *each) for each in permissions.items()):
        return error(422, "The repositories or permissions requested are not granted to this installation.")
    # Of no well-known shape, so that only remembering it can keep it out of a log.
    token = f"minted-{secrets.token_hex(18)}"
    grant = app.grants[token] = Grant(repos or app.repos, permissions, time.time() + app.token_seconds)
    expires = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(grant.expires))
    return Reply(201, {"token": token, "expires_at": expires})


SIGNED_ROUTES = (get_installation, create_token)


def _allows(permissions, name, level):
    return _LEVELS.index(permissions.get(name)) >= _LEVELS.index(level)
