"""The REST routes."""

import zlib

from tests.support.forges.github.routing import Reply, error, invalid, paged, route
from tests.support.forges.github.state import Said, now
from tests.support.forges.hosted import BOT, MAINTAINER, STRANGER
from tests.support.git import git

_REPO = "/repos/{owner}/{repo}"


@route("GET", "/user")
def get_user(request):
    if request.login.endswith("[bot]"):
        return error(403, "Resource not accessible by integration")
    return Reply(200, {"login": request.login, "id": account_id(request.login), "user_view_type": "private"})


@route("GET", "/users/{username}")
def get_public_user(request, username):
    return Reply(200, {"login": username, "id": account_id(username), "user_view_type": "public"})


def account_id(login):
    return zlib.crc32(login.encode()) % 100_000


@route("POST", _REPO + "/pulls/{pull_number}/requested_reviewers")
def request_reviewers(request, pull_number):
    pull, names = _numbered(request.repo, pull_number), request.body.get("reviewers", [])
    if not set(names) <= {MAINTAINER, STRANGER} or "team_reviewers" in request.body:
        return error(422, "Reviews may only be requested from collaborators.")
    pull.reviewers = list(dict.fromkeys(pull.reviewers + names))
    return Reply(201, _pull_json(request, pull))


@route("POST", _REPO + "/issues/{issue_number}/assignees")
def add_assignees(request, issue_number):
    pull = _numbered(request.repo, issue_number)
    known = [name for name in request.body["assignees"] if name in (BOT, MAINTAINER, STRANGER)]
    pull.assignees = list(dict.fromkeys(pull.assignees + known))
    return Reply(201, {"assignees": [{"login": name} for name in pull.assignees]})


@route("GET", _REPO)
def get_repository(request):
    repo = request.repo
    return Reply(200, {"id": repo.id, "full_name": repo.slug, "private": False, **repo.settings})


@route("GET", _REPO + "/git/ref/{ref}")
def get_reference(request, ref):
    commit = request.repo.tips().get(ref.removeprefix("heads/"))
    return Reply(200, {"ref": f"refs/{ref}", "object": {"sha": commit}}) if commit else error(404, "Not Found")


@route("GET", _REPO + "/pulls")
def list_pulls(request):
    state, head = request.query.get("state", "open"), request.query.get("head", "")
    request.repo.follow_branches()
    pulls = [pull for pull in request.repo.pulls if state in ("all", _open_or_closed(pull))]
    # GitHub ignores a head that names no owner.
    if ":" in head:
        pulls = [pull for pull in pulls if _head_label(request.repo, pull) == head]
    listed = [_pull_json(request, pull) for pull in reversed(pulls)]
    if request.query.get("sort") == "updated":
        listed.sort(key=lambda pull: pull["updated_at"], reverse=request.query.get("direction") == "desc")
    return paged(request, listed)


@route("GET", _REPO + "/pulls/{pull_number}")
def get_pull(request, pull_number):
    request.repo.follow_branches()
    pull = _numbered(request.repo, pull_number)
    if pull is None:
        return error(404, "Not Found")
    user = {"login": pull.author or "ghost"}
    standing = {"merged": pull.state == "merged", "mergeable_state": _mergeable_state(request.repo, pull)}
    return Reply(200, {**_pull_json(request, pull), "user": user, **standing})


def _mergeable_state(repo, pull):
    is_behind = repo.strict and git(repo.folder, "rev-list", f"{pull.head}..refs/heads/{pull.base}")
    return "behind" if is_behind else pull.mergeable_state


@route("POST", _REPO + "/pulls")
def create_pull(request):
    repo, fields = request.repo, request.body
    repo.follow_branches()
    branch, base, tips = fields["head"], fields["base"], repo.tips()
    for name in ("head", "base"):
        if fields[name] not in tips:
            return invalid(resource="PullRequest", field=name, code="invalid")
    if any((pull.state, pull.branch, pull.fork) == ("open", branch, None) for pull in repo.pulls):
        return invalid(code="custom", message=f"A pull request already exists for {branch}.")
    if not git(repo.folder, "rev-list", f"{tips[base]}..{tips[branch]}"):
        return invalid(code="custom", message=f"No commits between {base} and {branch}")
    if fields.get("draft") and not repo.allows_drafts:
        return invalid(code="custom", message="Draft pull requests are not supported in this repository.")
    pull = repo.add_pull(
        **{"branch": branch, "base": base, "head": tips[branch], "author": request.login},
        **{"title": fields["title"], "body": fields.get("body") or None, "draft": fields.get("draft", False)},
    )
    return Reply(201, _pull_json(request, pull))


@route("PATCH", _REPO + "/pulls/{pull_number}")
def update_pull(request, pull_number):
    request.repo.follow_branches()
    if pull := _numbered(request.repo, pull_number):
        if "state" in request.body and pull.state == "merged":
            return invalid(resource="PullRequest", field="state", code="invalid")
        vars(pull).update(request.body)
    return get_pull(request, pull_number)


@route("POST", _REPO + "/issues/{issue_number}/comments")
def create_comment(request, issue_number):
    pull = _numbered(request.repo, issue_number)
    if pull is None:
        return error(404, "Not Found")
    pull.comments.append(Said(request.body["body"], request.login))
    return Reply(201, {"id": len(pull.comments), **request.body})


@route("GET", _REPO + "/labels/{name}")
def get_label(request, name):
    label = request.repo.label_named(name)
    return Reply(200, {"name": label}) if label else error(404, "Not Found")


@route("POST", _REPO + "/labels")
def create_label(request):
    if request.repo.label_named(request.body["name"]):
        return invalid(resource="Label", field="name", code="already_exists")
    request.repo.labels.append(request.body["name"])
    request.repo.label_fields[request.body["name"]] = request.body
    return Reply(201, request.body)


@route("GET", _REPO + "/labels")
def list_labels(request):
    plain, known = {"color": "eeeeee", "description": None}, request.repo.label_fields
    labels = enumerate(request.repo.labels, 1)
    return paged(request, [{"id": number, "name": name, **plain, **known.get(name, {})} for number, name in labels])


@route("DELETE", _REPO + "/labels/{name}")
def delete_label(request, name):
    if not request.repo.label_named(name):
        return error(404, "Not Found")
    for holder in (request.repo, *request.repo.pulls, *request.repo.issues):
        holder.labels = [label for label in holder.labels if label != name]
    return Reply(204, None)


@route("POST", _REPO + "/issues/{issue_number}/labels")
def add_labels(request, issue_number):
    pull = _numbered(request.repo, issue_number)
    if pull is None:
        return error(404, "Not Found")
    labels = [request.repo.label_named(name) for name in request.body["labels"]]
    # GitHub does not promise to create a label here, so nothing may rely on it.
    if None in labels:
        return invalid(resource="Label", field="name", code="invalid")
    pull.labels = list(dict.fromkeys(pull.labels + labels))
    return Reply(200, [{"name": name} for name in pull.labels])


@route("GET", _REPO + "/actions/workflows")
def list_workflows(request):
    return paged(request, request.repo.workflows, "workflows")


@route("GET", _REPO + "/actions/workflows/{workflow_id}/runs")
def list_workflow_runs(request, workflow_id):
    runs = [run for run in reversed(request.repo.workflow_runs) if run["workflow_id"] == int(workflow_id)]
    runs = _filtered(runs, "head_sha", request.query.get("head_sha"))
    return paged(request, _filtered(runs, "head_branch", request.query.get("branch")), "workflow_runs")


@route("GET", _REPO + "/commits/{ref}/status")
def get_combined_status(request, ref):
    known = request.repo.statuses.items()
    statuses = [{"context": context, **status} for (commit, context), status in known if commit == ref]
    return paged(request, statuses, "statuses")


@route("GET", _REPO + "/commits/{ref}/check-runs")
def list_check_runs(request, ref):
    """GitHub gives the latest of each name in each suite, and every workflow run has a suite of its own."""
    latest = {(run["check_suite"]["id"], run["name"]): run for run in request.repo.check_runs if run["head_sha"] == ref}
    return paged(request, _filtered(latest.values(), "name", request.query.get("check_name")), "check_runs")


@route("GET", _REPO + "/actions/runs")
def list_runs(request):
    runs = _filtered(reversed(request.repo.workflow_runs), "head_sha", request.query.get("head_sha"))
    return paged(request, runs, "workflow_runs")


@route("GET", _REPO + "/actions/runs/{run_id}/jobs")
def list_jobs(request, run_id):
    (suite,) = (run["check_suite_id"] for run in request.repo.workflow_runs if run["id"] == int(run_id))
    runs = (run for run in request.repo.check_runs if run["check_suite"]["id"] == suite)
    return paged(request, [{key: run[key] for key in ("id", "name", "status", "conclusion")} for run in runs], "jobs")


def _filtered(items, key, wanted):
    return [item for item in items if wanted in (None, item[key])]


def _numbered(repo, number):
    return repo.numbered(number)


def _open_or_closed(pull):
    return "open" if pull.state == "open" else "closed"


def _head_label(repo, pull):
    return f"{pull.author if pull.fork else repo.slug.split('/')[0]}:{pull.branch}"


def _pull_json(request, pull):
    repo = request.repo
    ended_at = pull.ended_at = None if pull.state == "open" else pull.ended_at or now()
    home = {"id": repo.id, "full_name": repo.slug}
    source = {None: home, "deleted": None}.get(pull.fork, {"id": pull.fork, "full_name": f"{pull.author}/fork"})
    return {
        "number": pull.number,
        "node_id": f"PR_{repo.id}_{pull.number}",
        "html_url": f"{request.server}/{repo.slug}/pull/{pull.number}",
        "state": _open_or_closed(pull),
        "created_at": pull.created_at,
        "merged_at": ended_at if pull.state == "merged" else None,
        "closed_at": ended_at,
        "updated_at": max(pull.created_at, ended_at or "", *(said.at for said in pull.comments)),
        "title": pull.title,
        "body": pull.body,
        "draft": pull.draft,
        "labels": [{"name": name} for name in pull.labels],
        "user": {"login": pull.author} if pull.author else None,
        "head": {"ref": pull.branch, "label": _head_label(repo, pull), "sha": pull.head, "repo": source},
        "base": {"ref": pull.base, "repo": home},
    }


@route("GET", "/orgs/{org}/repos")
def list_organization_repositories(request, org):
    owned = [repo for repo in request.repos if repo.slug.startswith(f"{org}/")]
    if any(repo.settings.get("owner", {}).get("type") == "User" for repo in owned):
        return error(404, "Not Found")
    return _listed(request, owned)


@route("GET", "/users/{username}/repos")
def list_public_repositories(request, username):
    owned = [repo for repo in request.repos if repo.slug.startswith(f"{username}/")]
    return _listed(request, [repo for repo in owned if not repo.settings.get("private")])


@route("GET", "/user/repos")
def list_reachable_repositories(request):
    hidden = {"private": False, "public": True}.get(request.query.get("visibility"))
    return _listed(request, [repo for repo in request.repos if repo.settings.get("private", False) != hidden])


def _listed(request, repos):
    # The size is that of a repository which has only just been pushed to.
    return paged(request, [{"id": repo.id, "full_name": repo.slug, "fork": False, "size": 0} for repo in repos])


@route("GET", "/repos/{owner}/{repo}/branches")
def list_branches(request):
    return paged(request, [{"name": name} for name in request.repo.tips()])
