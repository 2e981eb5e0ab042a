"""Who may write to a repository on Gitea, which tells that plainly only to its administrators."""

import logging
from functools import cached_property

from pydantic import BaseModel

from touchstone.forges.common import hosted
from touchstone.forges.common.api import Api
from touchstone.forges.common.hosted import Account
from touchstone.forges.common.refusals import Refused

log = logging.getLogger(__name__)
FIX = "make its account an administrator of the repository, or an organization member with read:organization"


class _Team(BaseModel):
    id: int
    permission: str
    units_map: dict[str, str] | None = None

    @property
    def writes(self) -> bool:
        return self.permission in ("owner", "admin") or (self.units_map or {}).get("repo.code") in hosted.WRITING


class Writers:
    def __init__(self, site: Api, repository: Api) -> None:
        self._site, self._repository = site, repository
        self._known: dict[str, bool] = {}
        self.are_hidden = False

    def include(self, login: str) -> bool:
        if login not in self._known:
            self._known[login] = self._ask(login)
        return self._known[login]

    def _ask(self, login: str) -> bool:
        try:
            return hosted.may_write(self._repository, login)
        except Refused as refusal:
            if refusal.status != 403:
                raise
            return login in self._deduced

    @cached_property
    def _deduced(self) -> set[str]:
        """The assignees are the writers, and also the members of teams that may only read pull requests."""
        try:
            assignees = {person.login for person in self._repository.each(Account, "/assignees")}
            teams = self._teams()
            doubtful = self._members([team for team in teams if not team.writes])
            if assignees & doubtful:
                doubtful -= self._members([team for team in teams if team.writes])
        except Refused as refusal:
            self.are_hidden = True
            log.warning("Touchstone cannot tell who may write, so it ignores comments (%s); %s", refusal.status, FIX)
            return set()
        return assignees - doubtful

    def _teams(self) -> list[_Team]:
        try:
            return list(self._repository.each(_Team, "/teams"))
        except Refused as refusal:
            # A person's repository has no teams.
            if refusal.status != 405:
                raise
            return []

    def _members(self, teams: list[_Team]) -> set[str]:
        return {person.login for team in teams for person in self._site.numbered(Account, f"/teams/{team.id}/members")}
