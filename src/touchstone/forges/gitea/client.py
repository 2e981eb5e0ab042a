"""Gitea."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

from pydantic import Field

from touchstone.config.schema import ForgeSettings
from touchstone.core.catalog import FORGES
from touchstone.forges.common import hosted
from touchstone.forges.common.api import Api
from touchstone.forges.common.hosted import Label
from touchstone.forges.common.hosted_forge import End, Pull
from touchstone.forges.common.refusals import Refused, token_fixes
from touchstone.forges.common.titles import write_title
from touchstone.forges.gitea import checks
from touchstone.forges.gitea.issues import GiteaIssues
from touchstone.ports.forge import CheckState, NewPullRequest
from touchstone.system import http, secrets

log = logging.getLogger(__name__)
_SPEC = FORGES["gitea"]
_TOKEN_NEEDS = "the scopes write:repository, write:issue and read:user, and an account with write access"


class _End(End):
    # Unlike `ref`, the label still names the branch after it is deleted.
    branch: str = Field(alias="label")
    repository_id: int = Field(alias="repo_id")


class _Pull(Pull):
    head: _End
    base: _End


def site_of(settings: ForgeSettings) -> str:
    return hosted.required(settings.url, "url", "gitea").rstrip("/").removesuffix("/api/v1")


def site_api(url: str, token: str, fixes: Mapping[int, str]) -> Api:
    server = http.Server(lambda: {"Accept": "application/json", "Authorization": f"Bearer {token}"})
    return Api(server, f"{url}/api/v1", {"limit": 50}, fixes)


def open_forge(settings: ForgeSettings, origin: str | None, cache: Path | None) -> "Gitea":
    url, slug = site_of(settings), hosted.required(settings.slug, "slug", "gitea")
    return Gitea(url, slug, _find_token(url))


def list_repositories(settings: ForgeSettings, owner: str) -> list[str]:
    url = site_of(settings)
    return hosted.list_repositories(site_api(url, _find_token(url), {}), _SPEC, owner)


def _find_token(url: str) -> str:
    return hosted.checked_token(_SPEC, secrets.read_secret(_SPEC.token_variable), hosted.host_of(url))


class Gitea(GiteaIssues):
    _pull_shape = _Pull
    _credential_name = _SPEC.token_variable

    def __init__(self, url: str, slug: str, token: str) -> None:
        super().__init__(url, slug, site_api(url, token, token_fixes(self._credential_name, _TOKEN_NEEDS)))
        self._credential = token

    def edit_pull_request(self, number: int, *, title: str, body: str, draft: bool) -> None:
        self._api.patch(f"/pulls/{number}", {"title": write_title(title, marked=draft), "body": body})

    def add_labels(self, number: int, labels: Sequence[str]) -> None:
        """Gitea drops the names that it lacks, and would create a second label of a name that it has."""
        lacking = self._attach(number, labels)
        for name in lacking:
            self._post_label(name)
        self._attach(number, lacking)

    def check_state(self, name: str, branch: str) -> CheckState:
        return checks.check_state(self._api, name, branch)

    def missing_labels(self, names: Sequence[str]) -> list[str]:
        known = {label.name for label in self._api.numbered(Label, "/labels")}
        lacking = [name for name in names if name not in known]
        shared = self._organization_labels() if lacking else set()
        if shared is None:
            why = "the token may not read the organization's labels (read:organization)"
            log.warning("%s, so %s will be made only when a pull request lacks one", why, ", ".join(lacking))
        return [name for name in lacking if shared is not None and name not in shared]

    def create_label(self, name: str) -> None:
        if self.missing_labels([name]):
            self._post_label(name)

    def _organization_labels(self) -> set[str] | None:
        """None if they are hidden from us. A pull request can be given one even then."""
        owner = self._repository.full_name.split("/")[0]
        try:
            next(self._api.each(Label, "/teams"), None)
            return {label.name for label in self._rest.numbered(Label, f"/orgs/{owner}/labels")}
        except Refused as refusal:
            if refusal.status not in (403, 404, 405):
                raise
            # Only an organization's repository has teams.
            return set() if refusal.status == 405 else None

    def _token(self) -> str:
        return self._credential

    def _head_filter(self, branch: str) -> dict[str, str]:
        """Gitea has none."""
        return {}

    def _create(self, new: NewPullRequest) -> Pull:
        title = write_title(new.title, marked=new.draft)
        return self._api.post(
            _Pull, "/pulls", {"head": new.branch, "base": new.base, "title": title, "body": new.body}
        )[0]

    def _post_label(self, name: str) -> None:
        self._api.post(Label, "/labels", {"name": name, "color": f"#{hosted.LABEL_COLOUR}"})

    def _attach(self, number: int, names: Sequence[str]) -> list[str]:
        """Gives the names that did not stick."""
        if not names:
            return []
        held = self._api.post(Label, f"/issues/{number}/labels", {"labels": list(names)}, repeatable=True)
        return [name for name in dict.fromkeys(names) if Label(name=name) not in held]
