"""The Gitea adapter's entry point: the server's address, the token, and who has write access."""

import json
import logging
import re
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path

from touchstone.config.schema import ForgeSettings
from touchstone.core.catalog import FORGES
from touchstone.forges.common import hosted
from touchstone.forges.common.api import Api, ignore_refusal, token_fixes
from touchstone.forges.common.schema import Account
from touchstone.forges.gitea import schema
from touchstone.forges.gitea.checks import GiteaChecks
from touchstone.forges.gitea.conventions import GiteaConventions
from touchstone.forges.gitea.issues import GiteaIssues
from touchstone.forges.gitea.pull_requests import WRITE_ACCESS_FIX, GiteaPullRequests
from touchstone.ports.forge import Listing, Refused
from touchstone.ports.probes import Probe, RequestProbe, Watched
from touchstone.system import http, secrets

log = logging.getLogger(__name__)
_SPEC = FORGES["gitea"]
_TOKEN_NEEDS = "the scopes write:repository, write:issue and read:user, and an account with write access"


def open_forge(settings: ForgeSettings, origin: str | None, cache: Path | None) -> "Gitea":
    url, slug = _server_url(settings), hosted.required(settings.slug, "slug", "gitea")
    return Gitea(url, slug, _find_token(url))


def list_repositories(settings: ForgeSettings, owner: str, known: Iterable[str]) -> Listing:
    url = _server_url(settings)
    return hosted.list_repositories(_rest_api(url, _find_token(url), {}), _SPEC, owner, known)


def _server_url(settings: ForgeSettings) -> str:
    return hosted.required(settings.url, "url", "gitea").rstrip("/").removesuffix("/api/v1")


def _find_token(url: str) -> str:
    return hosted.checked_token(_SPEC, secrets.read_secret(_SPEC.token_variable), hosted.host_of(url))


def _rest_api(url: str, token: str, fixes: Mapping[int, str]) -> Api:
    server = http.Server(lambda: {"Accept": "application/json", "Authorization": f"Bearer {token}"})
    return Api(server, f"{url}/api/v1", {"limit": 50}, fixes)


class Gitea(GiteaPullRequests, GiteaChecks, GiteaIssues, GiteaConventions):
    def __init__(self, url: str, slug: str, token: str) -> None:
        rest = _rest_api(url, token, token_fixes(_SPEC.token_variable, _TOKEN_NEEDS))
        super().__init__(url, slug, rest, lambda: token, _SPEC.token_variable)

    def probes(self, watched: Watched) -> list[Probe]:
        """A listed pull request shows its base's present commit. Checks take a request for each pull request."""
        root, variable = f"{self._rest.root}/repos/{self._slug}", _SPEC.token_variable
        found: list[Probe] = []
        shows_base = bool(watched.pulls) and len(watched.branches) == 1
        if watched.branches and not shows_base:
            found.append(hosted.branches_probe(self._url, self._slug, watched.branches, variable))
        if watched.pulls or watched.closed:
            base = f'"base":{{"label":{json.dumps(watched.pulls[0].base)},' if shows_base else "["
            found.append(RequestProbe(f"{root}/pulls?state=all&sort=recentupdate&limit=5", variable, re.escape(base)))
        # Statuses are only ever added, and the newest comes first.
        paths = (f"/commits/{pull.head}/statuses?limit=50" for pull in watched.pulls)
        return [*found, *(RequestProbe(root + path, variable, r"\A\[") for path in paths)]

    def _ask_may_write(self, login: str) -> bool:
        """Gitea answers this directly only to the repository's administrators."""
        with ignore_refusal(403):
            return super()._ask_may_write(login)
        return login in self._deduced_writers

    @cached_property
    def _deduced_writers(self) -> set[str]:
        """The assignees are the writers, and also the members of teams that may only read pull requests."""
        try:
            assignees = {person.login for person in self._api.each(Account, "/assignees")}
            teams = self._teams()
            doubtful = self._members([team for team in teams if not team.writes])
            if assignees & doubtful:
                doubtful -= self._members([team for team in teams if team.writes])
        except Refused as refusal:
            self._writers_are_hidden = True
            message = "Touchstone cannot tell who may write, so it ignores comments (%s); %s"
            log.warning(message, refusal.status, WRITE_ACCESS_FIX)
            return set()
        return assignees - doubtful

    def _teams(self) -> list[schema.Team]:
        # A person's repository has no teams.
        with ignore_refusal(405):
            return list(self._api.each(schema.Team, "/teams"))
        return []

    def _members(self, teams: list[schema.Team]) -> set[str]:
        return {person.login for team in teams for person in self._rest.numbered(Account, f"/teams/{team.id}/members")}
