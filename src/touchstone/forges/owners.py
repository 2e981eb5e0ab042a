"""Lists an organization's or a person's repositories."""

from urllib.parse import quote

from pydantic import BaseModel

from touchstone.config.schema import ForgeSettings
from touchstone.forges.common import hosted
from touchstone.forges.common.api import Api
from touchstone.forges.common.refusals import Refused, token_fixes
from touchstone.forges.common.tokens import TOKEN_VARIABLES, find_token
from touchstone.forges.gitea import client
from touchstone.forges.github import site


class _Listed(BaseModel):
    full_name: str
    fork: bool = False
    archived: bool = False
    mirror: bool = False
    empty: bool = False


def repositories_of(settings: ForgeSettings, owner: str) -> list[str]:
    """Those that can take a pull request of their own: no forks, mirrors, or archived or empty ones."""
    on_github = settings.provider == "github"
    url = site.site_of(settings) if on_github else client.site_of(settings)
    token = find_token(settings.provider, hosted.host_of(url))
    fixes = token_fixes(TOKEN_VARIABLES[settings.provider], "read access to the organization and its repositories")
    fixes[404] = f'check the name "{owner}", and that the token may see it'
    if on_github:
        api = site.rest_api(site.api_roots(url)[0], lambda: token, fixes)
    else:
        api = client.site_api(url, token, fixes)
    try:
        listed = list(api.each(_Listed, f"/orgs/{quote(owner, safe='')}/repos"))
    except Refused as refusal:
        if refusal.status not in (403, 404):
            raise
        listed = list(api.each(_Listed, f"/users/{quote(owner, safe='')}/repos"))
        if on_github:
            listed += _private_ones(api, owner)
    return sorted({each.full_name for each in listed if not (each.fork or each.archived or each.mirror or each.empty)})


def _private_ones(github: Api, owner: str) -> list[_Listed]:
    """GitHub's list of a person's repositories holds only the public ones, even for that person."""
    reachable = github.each_if_offered(_Listed, "/user/repos", visibility="private", affiliation="owner,collaborator")
    return [each for each in reachable if each.full_name.casefold().startswith(f"{owner.casefold()}/")]
