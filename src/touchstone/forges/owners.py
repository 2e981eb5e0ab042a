"""Lists an organization's or a person's repositories."""

from urllib.parse import quote

from pydantic import BaseModel

from touchstone.config.schema import ForgeSettings
from touchstone.forges import hosted
from touchstone.forges.api import Api, Refused, token_fixes
from touchstone.forges.github import api_roots
from touchstone.forges.tokens import TOKEN_VARIABLES, find_token
from touchstone.system import http


class _Listed(BaseModel):
    full_name: str
    fork: bool = False
    archived: bool = False
    mirror: bool = False
    empty: bool = False


def repositories_of(settings: ForgeSettings, owner: str) -> list[str]:
    """Those that can take a pull request of their own: no forks, mirrors, or archived or empty ones."""
    url = hosted.required(settings.url, "url", settings.provider).rstrip("/")
    token = find_token(settings.provider, hosted.host_of(url))
    root, page = (api_roots(url)[0], "per_page") if settings.provider == "github" else (f"{url}/api/v1", "limit")
    fixes = token_fixes(TOKEN_VARIABLES[settings.provider], "read access to the organization and its repositories")
    fixes[404] = f'check the name "{owner}", and that the token may see it'
    api = Api(http.Server(lambda: {"Authorization": f"Bearer {token}"}), root, {page: 100}, fixes)
    try:
        listed = list(api.each(_Listed, f"/orgs/{quote(owner, safe='')}/repos"))
    except Refused as refusal:
        if refusal.status not in (403, 404):
            raise
        listed = list(api.each(_Listed, f"/users/{quote(owner, safe='')}/repos"))
    return sorted(each.full_name for each in listed if not (each.fork or each.archived or each.mirror or each.empty))
