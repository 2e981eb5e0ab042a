"""A repository's Actions settings, reached as the operator. An App in the environment is never used."""

import base64
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from urllib.parse import quote

from nacl.public import PublicKey, SealedBox
from pydantic import AwareDatetime, BaseModel

from touchstone.config.schema import ForgeSettings
from touchstone.core.errors import TouchstoneError, UsageError
from touchstone.forges.common import hosted
from touchstone.forges.common.refusals import Refused, token_fixes
from touchstone.forges.github import labels
from touchstone.forges.github.site import SPEC, api_roots, find_token, rest_api, site_of

_NEEDS = "to be an administrator's, with write access to Secrets and Variables, and read access to Actions"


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


class _Workflow(BaseModel):
    path: str
    state: str


class Admin:
    def __init__(self, settings: ForgeSettings) -> None:
        if settings.provider != "github":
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
        """Those that a job can be given: the repository's, its organization's, and its environment's."""
        names = self._secrets_in("actions/secrets")
        if self.repository.in_organization:
            names |= self._secrets_in("actions/organization-secrets")
        if environment:
            try:
                names |= self._secrets_in(f"environments/{quote(environment, safe='')}/secrets")
            except Refused as refusal:
                if refusal.status != 404:
                    raise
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

    def create_labels(self, names: Sequence[str]) -> list[str]:
        """Gives those that were missing."""
        repository = replace(self._api, root=self.root + self._path)
        missing = labels.missing(repository, names)
        for name in missing:
            labels.create(repository, name)
        return missing

    def workflow_state(self, path: str) -> str | None:
        workflows = self._api.each(_Workflow, f"{self._path}/actions/workflows", under="workflows")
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
