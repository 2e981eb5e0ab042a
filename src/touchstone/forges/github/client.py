"""The GitHub adapter's entry point: addresses and sign-in for github.com, ghe.com and Enterprise Server."""

import contextlib
import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from pathlib import Path

from touchstone.config.schema import ForgeSettings
from touchstone.core.catalog import FORGES
from touchstone.core.errors import Transient
from touchstone.forges.common import hosted
from touchstone.forges.common.api import Api, ignore_refusal, token_fixes
from touchstone.forges.common.cache import AnswerCache
from touchstone.forges.common.schema import ListedRepository
from touchstone.forges.github import schema
from touchstone.forges.github.app import App, find_app_key
from touchstone.forges.github.checks import GitHubChecks
from touchstone.forges.github.conventions import GitHubConventions
from touchstone.forges.github.issues import GitHubIssues
from touchstone.forges.github.pull_requests import GitHubPullRequests
from touchstone.ports.forge import Listing
from touchstone.ports.probes import Probe, RequestProbe, Watched
from touchstone.system import http, process, secrets
from touchstone.system.git import Remote

SPEC = FORGES["github"]
_GH_SECONDS = 20
_GH_VARIABLES = ("PATH", "HOME", "GH_CONFIG_DIR", "XDG_CONFIG_HOME")
_KEYRING_VARIABLES = ("XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS")
HEADERS = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}
_TOKEN_CHECK_SECONDS = 3
_TOKEN_NEEDS = "write access to Contents and Pull requests, and read access to Actions, Checks and Commit statuses"
_ENOUGH_OLDER = 100
_LATEST_PULLS = """pullRequests(first: 5, orderBy: {field: UPDATED_AT, direction: DESC}) {
  nodes { number state updatedAt comments { totalCount } reviews { totalCount } }
}"""
_OPEN_PULL = """state isDraft headRefOid baseRefName updatedAt title body labels(first: 100) { nodes { name } }
comments(last: 100) { totalCount nodes { lastEditedAt } } reviews(last: 100) { totalCount nodes { state lastEditedAt } }
commits(last: 1) { nodes { commit { statusCheckRollup { state contexts(last: 100) { totalCount nodes {
  ... on CheckRun { databaseId status conclusion } ... on StatusContext { context state }
} } } } } }"""


def open_forge(settings: ForgeSettings, origin: str | None, cache: Path | None) -> "GitHub":
    url = site_of(settings)
    slug = hosted.required(settings.slug, "slug", "github")
    if key := find_app_key():
        secrets.read_secret(SPEC.token_variable)  # Reading it registers it as a secret to keep out of patches.
        app = App(key.app_id, slug, rest_api(api_roots(url)[0], key.jwt, {}))
        return GitHub(url, slug, app, cache)
    return GitHub(url, slug, find_token(hosted.host_of(url)), cache)


def list_repositories(settings: ForgeSettings, owner: str, known: Iterable[str]) -> Listing:
    url = site_of(settings)
    token = find_token(hosted.host_of(url))
    return hosted.list_repositories(
        rest_api(api_roots(url)[0], lambda: token, {}), SPEC, owner, known, _private_repositories
    )


def _private_repositories(api: Api, owner: str) -> list[ListedRepository]:
    """GitHub's list of a person's repositories holds only the public ones, even for that person."""
    found = api.each_if_offered(ListedRepository, "/user/repos", visibility="private", affiliation="owner,collaborator")
    return [each for each in found if each.full_name.casefold().startswith(f"{owner.casefold()}/")]


class GitHub(GitHubPullRequests, GitHubChecks, GitHubIssues, GitHubConventions):
    def __init__(self, url: str, slug: str, credential: App | str, cache: Path | None) -> None:
        self._app = app = credential if isinstance(credential, App) else None
        token = credential.token if isinstance(credential, App) else lambda: credential
        rest, graphql = api_roots(url)
        renew = app.forget_token if app else None
        name = "the App" if app else SPEC.token_variable
        fixes = token_fixes(name, _TOKEN_NEEDS)
        if app:
            fixes[401] = "a new token was refused too; check the App's installation"
        answers = AnswerCache(cache, f"app {app.id}" if app else token()) if cache else None
        super().__init__(url, slug, replace(rest_api(rest, token, fixes, renew), cache=answers), token, name)
        self._token_checker = http.Server(lambda: _headers(token()), renew, _TOKEN_CHECK_SECONDS)
        self._graphql = replace(self._rest, root=graphql)

    def remote(self) -> Remote:
        if self._app:
            # Git cannot renew a token that was revoked early, so an API request finds out first, and renews it.
            with contextlib.suppress(http.Unreachable):
                self._token_checker.send("GET", f"{self._rest.root}/repos/{self._slug}", {})
        return super().remote()

    def probes(self, watched: Watched) -> list[Probe] | None:
        """An App's token lasts an hour and may not be stored, so with an App every wake is a full one."""
        if self._app:
            return None
        found: list[Probe] = []
        if watched.branches:
            found.append(hosted.branches_probe(self._url, self._slug, watched.branches, SPEC.token_variable))
        fields = [f"p{pull.number}: pullRequest(number: {pull.number}) {{ {_OPEN_PULL} }}" for pull in watched.pulls]
        if fields := [*fields, *([_LATEST_PULLS] if watched.closed else [])]:
            owner, name = map(json.dumps, self._slug.split("/"))
            query = f"query {{ repository(owner: {owner}, name: {name}) {{ {' '.join(fields)} }} }}"
            # What the token may not read is left out of an answer, which then lists errors.
            url, whole = f"{self._graphql.root}/graphql", r'\A(?!.*"errors":).*"repository":'
            headers = {**HEADERS, "Content-Type": "application/json"}
            found.append(RequestProbe(url, SPEC.token_variable, whole, json.dumps({"query": query}), headers))
        return found

    def newest_artifact(self, name: str, branch: str) -> tuple[int, bytes] | None:
        """Returns its run's id and its zip. Only runs on our own `branch` count, as a fork can upload any name."""
        found = _newest_of(self._api.each(schema.Artifact, "/actions/artifacts", under="artifacts", name=name), branch)
        if found is None:
            return None
        _, artifact_id, run_id = found
        try:
            return run_id, self._api.server.download(f"{self._api.root}/actions/artifacts/{artifact_id}/zip")
        except http.Unreachable as error:
            raise Transient("forge-unavailable", f"cannot download the artifact {name}: {error}") from error

    def _needs_sign_in(self, slug: str) -> bool:
        """github.com never needs a sign-in, and allows few requests without a token."""
        return self._url != SPEC.default_url and super()._needs_sign_in(slug)

    def _is_ours(self, author: str) -> bool:
        """In Actions we read with the workflow's token but write as an App, so any bot there counts as us."""
        return author.endswith("[bot]") if self._login == "github-actions[bot]" else author == self._login

    @cached_property
    def _login(self) -> str:
        if self._app:
            return self._app.login
        with ignore_refusal(403):
            return super()._login
        # Only an App's installation token is refused there. Its pull requests come from `name[bot]`.
        data = schema.graphql(self._graphql, schema.Viewer, "query { viewer { login } }")
        if data is None or data.viewer is None:
            raise Transient("forge-unavailable", f"{self._url} did not say whose token this is")
        return data.viewer.login.removesuffix("[bot]") + "[bot]"


def site_of(settings: ForgeSettings) -> str:
    url = settings.server_url.rstrip("/").removesuffix("/api/v3")
    return SPEC.default_url if hosted.host_of(url) in ("github.com", "www.github.com", "api.github.com") else url


def api_roots(url: str) -> tuple[str, str]:
    """Where the REST paths and `/graphql` start."""
    host = hosted.host_of(url)
    if host == "github.com" or host.endswith(".ghe.com"):
        return f"https://api.{host}", f"https://api.{host}"
    return f"{url}/api/v3", f"{url}/api"


def rest_api(
    root: str, token: Callable[[], str], fixes: Mapping[int, str], renew: Callable[[], None] | None = None
) -> Api:
    """`token` is called before each request, and `renew` is called on a 401."""
    return Api(http.Server(lambda: _headers(token()), renew), root, {"per_page": 100}, fixes)


def find_token(host: str) -> str:
    """The token in the environment, or else the one that the `gh` program has for this host."""
    return hosted.checked_token(SPEC, secrets.read_secret(SPEC.token_variable) or _ask_gh(host), host)


def _ask_gh(host: str) -> str | None:
    environment = process.inherited(*_GH_VARIABLES, *_KEYRING_VARIABLES)
    try:
        done = process.run(["gh", "auth", "token", "--hostname", host], env=environment, timeout=_GH_SECONDS)
    except OSError:
        return None
    token = done.stdout.decode(errors="replace").strip()
    return secrets.remember(token) if done.ok and token else None


def _headers(token: str) -> dict[str, str]:
    return {**HEADERS, "Authorization": f"Bearer {token}"}


def _newest_of(artifacts: Iterable[schema.Artifact], branch: str) -> tuple[datetime, int, int] | None:
    """The newest artifact's time, its id and its run's id.

    GitHub promises no order, and a long list would use up a workflow token's hourly limit, so reading stops after
    a page's worth with nothing newer.
    """
    best, since = None, 0
    for artifact in artifacts:
        run, since = artifact.workflow_run, since + 1
        ours = run and (run.head_branch, run.head_repository_id) == (branch, run.repository_id)
        if run and ours and artifact.created_at and not artifact.expired:
            candidate = artifact.created_at, artifact.id, run.id
            if best is None or candidate > best:
                best, since = candidate, 0
        if best and since >= _ENOUGH_OLDER:
            break
    return best
