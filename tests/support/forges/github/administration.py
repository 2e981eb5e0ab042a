"""What a repository's administrator sets up: secrets, variables, and Apps made from a manifest."""

import base64
import secrets

from nacl.public import PrivateKey, SealedBox

from tests.support.forges.github import apps
from tests.support.forges.github.routing import Reply, error, paged, route
from tests.support.forges.github.state import App

_ACTIONS = "/repos/{owner}/{repo}/actions"
_KEY, _KEY_ID = PrivateKey.generate(), "4711"
_UNCLAIMED = {}


def register_app(server, manifest, owner):
    """What confirming GitHub's page does. Gives the App, not yet installed, and the one-time code."""
    app = App(
        len(server.apps) + 1, manifest["name"], apps.private_key().public_key(), [], manifest["default_permissions"]
    )
    server.apps.append(app)
    code = secrets.token_hex(20)
    _UNCLAIMED[code] = app, owner
    return app, code


def opened_secrets(repo):
    return {name: SealedBox(_KEY).decrypt(box).decode() for name, box in repo.secrets.items()}


@route("POST", "/app-manifests/{code}/conversions")
def convert_manifest(request, code):
    if code not in _UNCLAIMED:
        return error(404, "Not Found")
    app, owner = _UNCLAIMED.pop(code)
    # The schema is an `allOf`, whose blanks are not filled in.
    links = "avatar html followers following gists starred subscriptions organizations repos events received_events"
    account = {f"{name}_url": request.server for name in links.split()} | {"url": request.server, "gravatar_id": None}
    account |= {"login": owner, "id": 1, "node_id": "U_1", "type": "User", "site_admin": False}
    times = dict.fromkeys(("created_at", "updated_at"), "2026-01-01T00:00:00Z")
    identity = {"id": app.id, "node_id": "A_1", "slug": app.slug, "name": app.slug, "owner": account, **times}
    pages = {
        "description": None,
        "external_url": request.server,
        "html_url": f"{request.server}/github-apps/{app.slug}",
    }
    keys = {"client_id": "Iv1.1", "client_secret": "unused", "webhook_secret": None, "pem": apps.pem()}
    return Reply(201, {**identity, **pages, **keys, "permissions": app.permissions, "events": []})


@route("GET", "/installation/repositories")
def list_installed_repositories(request):
    return Reply(200, {"total_count": len(apps.live_grant(request.apps, request.bearer).repos), "repositories": []})


@route("DELETE", "/installation/token")
def revoke_token(request):
    apps.live_grant(request.apps, request.bearer).expires = 0
    return Reply(204, None)


@route("GET", _ACTIONS + "/secrets")
def list_secrets(request):
    return paged(request, [{"name": name} for name in request.repo.secrets], "secrets")


@route("GET", _ACTIONS + "/organization-secrets")
def list_inherited_secrets(request):
    return paged(request, [{"name": name} for name in request.repo.inherited_secrets], "secrets")


@route("GET", "/repos/{owner}/{repo}/environments/{environment_name}/secrets")
def list_environment_secrets(request, environment_name):
    return error(404, "Not Found")


@route("GET", _ACTIONS + "/secrets/public-key")
def get_public_key(request):
    return Reply(200, {"key_id": _KEY_ID, "key": base64.b64encode(bytes(_KEY.public_key)).decode()})


@route("PUT", _ACTIONS + "/secrets/{secret_name}")
def put_secret(request, secret_name):
    assert request.body["key_id"] == _KEY_ID
    existed = secret_name in request.repo.secrets
    request.repo.secrets[secret_name] = base64.b64decode(request.body["encrypted_value"])
    return Reply(204, None) if existed else Reply(201, {})


@route("DELETE", _ACTIONS + "/secrets/{secret_name}")
def delete_secret(request, secret_name):
    return Reply(204, None) if request.repo.secrets.pop(secret_name, None) else error(404, "Not Found")


@route("GET", _ACTIONS + "/variables/{name}")
def get_variable(request, name):
    known = request.repo.variables
    return Reply(200, {"name": name, "value": known[name]}) if name in known else error(404, "Not Found")


@route("POST", _ACTIONS + "/variables")
def create_variable(request):
    assert request.body["name"] not in request.repo.variables
    request.repo.variables[request.body["name"]] = request.body["value"]
    return Reply(201, {})


@route("DELETE", _ACTIONS + "/variables/{name}")
def delete_variable(request, name):
    return Reply(204, None) if request.repo.variables.pop(name, None) else error(404, "Not Found")


@route("PUT", _ACTIONS + "/workflows/{workflow_id}/disable")
def disable_workflow(request, workflow_id):
    (workflow,) = (each for each in request.repo.workflows if each["path"].endswith(f"/{workflow_id}"))
    workflow["state"] = "disabled_manually"
    return Reply(204, None)


@route("PATCH", _ACTIONS + "/variables/{name}")
def update_variable(request, name):
    if name not in request.repo.variables:
        return error(404, "Not Found")
    request.repo.variables[name] = request.body["value"]
    return Reply(204, None)
