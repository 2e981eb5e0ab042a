"""Makes a GitHub App from a manifest, and compares its installation with the least that will do."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass

from pydantic import BaseModel, Field

from touchstone.forges.common.api import Api
from touchstone.forges.github.app import PERMISSIONS, Installation, mint_token
from touchstone.forges.github.app_key import AppKey
from touchstone.forges.github.site import HEADERS, rest_api
from touchstone.system import http, secrets

_LEVELS = (None, "read", "write", "admin")


class _Owner(BaseModel):
    login: str = ""


class NewApp(BaseModel):
    id: int
    slug: str
    owner: _Owner
    html_url: str
    permissions: dict[str, str]
    pem: str = Field(repr=False)


class _Installation(Installation):
    repository_selection: str


class _Count(BaseModel):
    total_count: int


@dataclass(frozen=True)
class Inspection:
    """`excesses` are what the key could do and should not. `lacks` only keep it from working."""

    app: str
    page: str
    excesses: list[str]
    lacks: list[str]

    @property
    def fault(self) -> str | None:
        faults = " and ".join([*self.excesses, *self.lacks])
        return f"the App {self.app} {faults}; correct that at {self.page}" if faults else None


def manifest(site: str, slug: str, redirect_url: str) -> dict[str, object]:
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
    """Spends the code, which is the only credential that the request needs."""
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
        elif has != needs:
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
