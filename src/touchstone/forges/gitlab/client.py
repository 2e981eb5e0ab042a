"""The GitLab adapter's entry point: the server's address, the token, and the projects of a group."""

from collections.abc import Iterable
from pathlib import Path

from touchstone.config.schema import ForgeSettings
from touchstone.forges.common import hosted
from touchstone.forges.common.api import Api, ignore_refusal, token_fixes
from touchstone.forges.gitlab import schema
from touchstone.forges.gitlab.checks import GitLabChecks
from touchstone.forges.gitlab.commits import GitLabCommits
from touchstone.forges.gitlab.issues import GitLabIssues
from touchstone.forges.gitlab.merging import GitLabMerging
from touchstone.forges.gitlab.project import SPEC, encoded
from touchstone.ports.forge import Listing
from touchstone.ports.probes import Probe, RequestProbe, Watched
from touchstone.system import http, secrets

_COUNTS_NOTES = '"user_notes_count":'
_WHOLE_REQUEST = rf'\A(?=.*{_COUNTS_NOTES})(?=.*"head_pipeline":).*"diverged_commits_count": ?\d'


class GitLab(GitLabMerging, GitLabChecks, GitLabIssues, GitLabCommits):
    def probes(self, watched: Watched) -> list[Probe]:
        """A note may leave a merge request's time of update as it was, but not its count of notes.

        An open one also shows its pipeline, and how many commits its base has gained.
        """
        root, variable = f"{self._rest.root}/projects/{encoded(self._slug)}/merge_requests", SPEC.token_variable
        found: list[Probe] = [
            RequestProbe(f"{root}/{pull.number}?include_diverged_commits_count=true", variable, _WHOLE_REQUEST)
            for pull in watched.pulls
        ]
        if watched.closed:
            found.append(RequestProbe(f"{root}?state=closed&order_by=updated_at&per_page=5", variable, _COUNTS_NOTES))
        if watched.branches and not (watched.pulls and len(watched.branches) == 1):
            found.append(hosted.branches_probe(self._url, self._slug, watched.branches, variable))
        return found


def open_forge(settings: ForgeSettings, origin: str | None, cache: Path | None) -> GitLab:
    url, slug = _server_url(settings), hosted.required(settings.slug, "slug", SPEC.name)
    token = _find_token(url)
    return GitLab(url, slug, _rest_api(url, token, "the scope api, and the Developer role or a higher one"), token)


def list_repositories(settings: ForgeSettings, owner: str, known: Iterable[str]) -> Listing:
    """Tries `owner` as a group, with its subgroups, and then as a person."""
    url = _server_url(settings)
    api = _rest_api(url, _find_token(url), "the scope read_api or api")
    api = api.with_fix(404, f'check that "{owner}" is the whole path of a group, and that the token may see it')
    listed = None
    with ignore_refusal(404):
        path = f"/groups/{encoded(owner)}/projects"
        listed = list(api.each(schema.Project, path, include_subgroups="true", with_shared="false"))
    if listed is None:
        listed = list(api.each(schema.Project, f"/users/{encoded(owner)}/projects"))
    by_name = {each.path_with_namespace.lower(): each for each in listed}
    # The server redirects a project's old path.
    found = {
        slug: by_name.get(slug.lower()) or api.find(schema.Project, f"/projects/{encoded(slug)}") for slug in known
    }
    present = {slug: each for slug, each in found.items() if each and not each.marked_for_deletion_on}
    return Listing(
        usable=sorted({each.path_with_namespace for each in listed if _is_usable(each)}),
        names={slug: each.path_with_namespace for slug, each in present.items()},
        archived={slug for slug, each in present.items() if each.archived},
    )


def _is_usable(project: schema.Project) -> bool:
    is_a_copy = project.forked_from_project or project.mirror
    is_retired = project.archived or project.marked_for_deletion_on
    return not (is_a_copy or is_retired or project.empty_repo or project.merge_requests_access_level == "disabled")


def _server_url(settings: ForgeSettings) -> str:
    return (settings.url or SPEC.default_url).rstrip("/").removesuffix("/api/v4")


def _find_token(url: str) -> str:
    return hosted.checked_token(SPEC, secrets.read_secret(SPEC.token_variable), hosted.host_of(url))


def _rest_api(url: str, token: str, needs: str) -> Api:
    server = http.Server(lambda: {"Authorization": f"Bearer {token}"})
    return Api(server, f"{url}/api/v4", {"per_page": 100}, token_fixes(SPEC.token_variable, needs))
