"""Sets a repository up for GitHub Actions: its secrets and variables, and creating and checking its App."""

import base64
import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from urllib.parse import quote

from nacl.public import PublicKey, SealedBox
from pydantic import AwareDatetime, BaseModel, Field

from touchstone.config.schema import ForgeSettings
from touchstone.core.errors import TouchstoneError, UsageError
from touchstone.forges.common import hosted
from touchstone.forges.common.api import Api, ignore_refusal, token_fixes
from touchstone.forges.github import issues, schema
from touchstone.forges.github.app import PERMISSIONS, AppKey, Installation, mint_token
from touchstone.forges.github.client import HEADERS, SPEC, api_roots, find_token, rest_api, site_of
from touchstone.system import http, secrets

_NEEDS = "to be an administrator's, with write access to Secrets and Variables, and read access to Actions"
_LEVELS = (None, "read", "write", "admin")


class _Owner(BaseModel):
    login: str
    type: str


class Overview(BaseModel):
    full_name: str
    owner: _Owner
    private: bool
    pushed_at: AwareDatetime | None = None

    @property
    def in_organization(self) -> bool:
        return self.owner.type == "Organization"


class _Secret(BaseModel):
    name: str


class _Variable(BaseModel):
    value: str


class _SealingKey(BaseModel):
    key_id: str
    key: str


class _AppOwner(BaseModel):
    login: str = ""


class NewApp(BaseModel):
    id: int
    slug: str
    owner: _AppOwner
    html_url: str
    permissions: dict[str, str]
    pem: str = Field(repr=False)


class _Installation(Installation):
    repository_selection: str


class _Count(BaseModel):
    total_count: int


@dataclass(frozen=True)
class Inspection:
    """An App's installation. `excesses` is access that it should not have; `lacks` is what stops it working."""

    app: str
    page: str
    excesses: list[str]
    lacks: list[str]

    @property
    def fault(self) -> str | None:
        faults = " and ".join([*self.excesses, *self.lacks])
        return f"the App {self.app} {faults}; correct that at {self.page}" if faults else None


class Admin:
    """A repository's Actions settings. Uses the operator's token, and never an App from the environment."""

    def __init__(self, settings: ForgeSettings) -> None:
        if not settings.spec.has_actions:
            message = f'GitHub Actions needs a repository on GitHub, and forge.provider is "{settings.provider}"'
            raise UsageError("backend-unsupported", message)
        self.site = site_of(settings)
        self.root = api_roots(self.site)[0]
        self._path = f"/repos/{hosted.required(settings.slug, 'slug', 'github')}"
        token = _operator_token(hosted.host_of(self.site))
        self._api = rest_api(self.root, lambda: token, token_fixes(SPEC.token_variable, _NEEDS))

    @cached_property
    def repository(self) -> Overview:
        return self._api.get(Overview, self._path)

    def secret_names(self, environment: str | None = None) -> set[str]:
        """The secrets that a job can be given: the repository's, its organization's, and its environment's."""
        names = self._secrets_in("actions/secrets")
        if self.repository.in_organization:
            names |= self._secrets_in("actions/organization-secrets")
        if environment:
            with ignore_refusal(404):
                names |= self._secrets_in(f"environments/{quote(environment, safe='')}/secrets")
        return names

    def store_secret(self, name: str, value: str) -> None:
        key = self._sealing_key
        box = SealedBox(PublicKey(base64.b64decode(key.key))).encrypt(value.encode())
        body = {"encrypted_value": base64.b64encode(box).decode(), "key_id": key.key_id}
        self._api.put(f"{self._path}/actions/secrets/{name}", body)

    def delete_secret(self, name: str) -> None:
        self._api.delete(f"{self._path}/actions/secrets/{name}")

    def variable(self, name: str) -> str | None:
        found = self._api.find(_Variable, f"{self._path}/actions/variables/{name}")
        return found.value if found else None

    def set_variable(self, name: str, value: str) -> None:
        path, body = f"{self._path}/actions/variables", {"name": name, "value": value}
        if self.variable(name) is None:
            self._api.send_once("POST", path, body)
        else:
            self._api.patch(f"{path}/{name}", body)

    def delete_variable(self, name: str) -> None:
        self._api.delete(f"{self._path}/actions/variables/{name}")

    def own_secret_names(self) -> set[str]:
        """Without the organization's and the environments'."""
        return self._secrets_in("actions/secrets")

    def disable_workflow(self, path: str) -> None:
        if self.workflow_state(path) == "active":
            self._api.put(f"{self._path}/actions/workflows/{path.rpartition('/')[2]}/disable", None)

    def create_labels(self, names: Sequence[str]) -> list[str]:
        """Returns the names that were missing."""
        repository = replace(self._api, root=self.root + self._path)
        missing = issues.missing_labels(repository, names)
        for name in missing:
            issues.create_label(repository, name)
        return missing

    def workflow_state(self, path: str) -> str | None:
        workflows = self._api.each(schema.Workflow, f"{self._path}/actions/workflows", under="workflows")
        return next((workflow.state for workflow in workflows if workflow.path == path), None)

    @cached_property
    def _sealing_key(self) -> _SealingKey:
        return self._api.get(_SealingKey, f"{self._path}/actions/secrets/public-key")

    def _secrets_in(self, place: str) -> set[str]:
        return {secret.name.upper() for secret in self._api.each(_Secret, f"{self._path}/{place}", under="secrets")}


def _operator_token(host: str) -> str:
    try:
        return find_token(host)
    except TouchstoneError as error:
        if error.code != "forge-token-missing":
            raise
        fix = f"run `gh auth login`, or set {SPEC.token_variable} to an administrator's token"
        raise TouchstoneError(error.code, f"you are not signed in to {host}; {fix}") from None


def manifest(site: str, slug: str, redirect_url: str) -> dict[str, object]:
    """The description from which GitHub creates the App."""
    # A name is unique on the whole server, and has at most 34 characters.
    name = re.sub(r"[^a-z0-9]+", "-", f"touchstone-{slug.partition('/')[2].lower()}")[:27].rstrip("-")
    return {
        "name": f"{name}-{hashlib.sha256(slug.lower().encode()).hexdigest()[:6]}",
        "url": f"{site}/{slug}",
        "description": f"Opens Touchstone's pull requests in {slug}.",
        "public": False,
        "redirect_url": redirect_url,
        "hook_attributes": {"url": f"{site}/{slug}", "active": False},
        "default_events": [],
        "default_permissions": PERMISSIONS,
    }


def convert(root: str, code: str) -> NewApp:
    """Exchanges the one-time code that GitHub gave the browser for the new App and its key."""
    api = Api(http.Server(lambda: HEADERS), root, {}, {404: "the code is mistyped, used, or over an hour old"})
    return api.post(NewApp, f"/app-manifests/{secrets.remember(code)}/conversions", None)[0]


def inspect_installation(root: str, slug: str, key: AppKey) -> Inspection | None:
    """None while the App is not installed on the repository."""
    fixes = {401: f"check that the key is a current one of the App {key.app_id}, and this machine's clock"}
    api = rest_api(root, key.jwt, fixes)
    found = api.find(_Installation, f"/repos/{slug}/installation")
    if found is None:
        return None
    excesses, lacks = compare_permissions(found.permissions)
    if found.suspended_at:
        lacks.append("is suspended")
    if found.repository_selection != "selected":
        excesses.append(f"is installed on all repositories, not only on {slug}")
    elif not found.suspended_at and (count := _count_repositories(api, found)) != 1:
        excesses.append(f"is installed on {count} repositories, not only on {slug}")
    return Inspection(found.app_slug, found.html_url, excesses, lacks)


def compare_permissions(granted: Mapping[str, str]) -> tuple[list[str], list[str]]:
    """What is granted beyond our needs, and what is not granted."""
    excesses, lacks = [], []
    for name in sorted({*granted, *PERMISSIONS}):
        has, needs = granted.get(name), PERMISSIONS.get(name)
        if has not in _LEVELS or _LEVELS.index(has) > _LEVELS.index(needs):
            excesses.append(f"has {has} access to {name}, which it does not need")
        # Without Issues, an App does everything but issue loops and the status issue.
        elif has != needs and name != "issues":
            lacks.append(f"lacks {needs} access to {name}")
    return excesses, lacks


def _count_repositories(app: Api, installation: _Installation) -> int:
    """Only a token can ask, so one is minted that reads nothing but metadata, and is revoked at once."""
    minted = mint_token(app, installation, {"permissions": {"metadata": "read"}})
    api = rest_api(app.root, lambda: minted.token, {})
    try:
        return api.get(_Count, "/installation/repositories", per_page="1").total_count
    finally:
        api.delete("/installation/token")
