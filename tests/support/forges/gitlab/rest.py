"""The routes of GitLab's REST API that Touchstone uses. Each names its reply's shape, and the parameters it takes."""

import base64
import re
from dataclasses import dataclass

from tests.support.forges.gitlab.state import (
    DEVELOPER,
    MAINTAINING,
    PEOPLE,
    Issue,
    MergeRequest,
    Project,
    Refusal,
    new_id,
    now,
    user,
)
from tests.support.git import git

ROUTES = []
_ITEM = "/projects/:project/(?P<kind>merge_requests|issues)/:iid"
_REQUEST = "/projects/:project/(?P<kind>merge_requests)/:iid"
_REPOSITORY = "/projects/:project/repository"


@dataclass
class Call:
    server: object
    by: str | None
    given: dict
    project: Project | None = None
    item: Issue | None = None


def route(method, template, shape, takes=""):
    pattern = re.compile(re.sub(r":(\w+)", r"(?P<\1>[^/]+)", template))
    takes = {*takes.split(), *(("page", "per_page") if shape.startswith("[") else ())}

    def register(handler):
        ROUTES.append((method, pattern, shape, takes, handler))
        return handler

    return register


def found(value, what):
    if value is None:
        raise Refusal(404, f"404 {what} Not Found")
    return value


@route("GET", "/user", "user")
def own_user(call):
    return {**user(call.by), "commit_email": f"{call.by}@example.invalid"}


@route("GET", "/users", "[user]", "username")
def users(call):
    return [user(name) for name in PEOPLE if name == call.given["username"].lower()]


@route("GET", "/groups/:group/projects", "[project]", "include_subgroups with_shared")
def group_projects(call, group):
    inside = [each for each in call.server.projects if each.slug.lower().startswith(f"{group.lower()}/")]
    found(inside if inside and group not in PEOPLE else None, "Group")
    nested = call.given.get("include_subgroups", "").lower() == "true"
    shared = call.server.shared if call.given.get("with_shared", "true").lower() == "true" else []
    own = [each for each in inside if nested or each.slug.count("/") == group.count("/") + 1]
    return [_project(call, each) for each in (*own, *shared)]


@route("GET", "/users/:name/projects", "[project]")
def user_projects(call, name):
    found(name if name in PEOPLE else None, "User")
    return [_project(call, each) for each in call.server.projects if each.slug.startswith(f"{name}/")]


@route("GET", "/projects/:project", "project")
def project(call):
    return _project(call, call.project)


@route("GET", "/projects/:project/members/all/:user_id", "member")
def member(call, user_id):
    name = PEOPLE[int(user_id) - 1]
    return {**user(name), "access_level": found(call.project.roles.get(name), "Member")}


@route("GET", "/projects/:project/labels", "[label]", "include_ancestor_groups")
def labels(call):
    known = call.project.label_fields
    return [
        known.setdefault(name, {"id": new_id(), "name": name, "color": "#6699cc", "description": None})
        for name in sorted(call.project.labels)
    ]


@route("DELETE", "/projects/:project/labels/:label", "label?")
def delete_label(call, label):
    name = found(next((each["name"] for each in labels(call) if str(each["id"]) == label), None), "Label")
    for holder in (call.project, *call.project.merge_requests, *call.project.issues):
        holder.labels = [label for label in holder.labels if label != name]


@route("POST", "/projects/:project/labels", "label", "name color description")
def create_label(call):
    if call.given["name"] in call.project.labels:
        raise Refusal(409, "Label already exists")
    call.project.labels.append(call.given["name"])
    call.project.label_fields[call.given["name"]] = {"id": new_id(), "description": None, **call.given}
    return call.given


@route("GET", "/projects/:project/push_rule", "push_rule")
def push_rule(call):
    return found(call.project.push_rule, "Push Rule")


@route("GET", "/projects/:project/protected_branches", "[protected_branch]")
def protected_branches(call):
    levels = dict.fromkeys(("push_access_levels", "merge_access_levels"), [{"access_level": MAINTAINING}])  # noqa: RUF024
    return [{"name": name, **levels} for name in call.project.protected]


@route("GET", f"{_REPOSITORY}/branches/:name", "branch")
def branch(call, name):
    tip = found(call.project.tips().get(name), "Branch")
    return {"name": name, "commit": {"id": tip}, "protected": call.project.is_protected(name)}


@route("GET", f"{_REPOSITORY}/commits/:sha", "commit")
def commit(call, sha):
    return {"id": sha, "parent_ids": git(call.project.folder, "log", "-1", "--format=%P", sha).split()}


@route("POST", f"{_REPOSITORY}/commits", "commit", "branch commit_message actions author_name author_email")
def create_commit(call):
    given = call.given
    actions = [
        (each["action"], each["file_path"], each.get("execute_filemode", base64.b64decode(each.get("content", ""))))
        for each in given["actions"]
    ]
    author = f"{given['author_name']} <{given['author_email']}>"
    return {"id": call.project.commit(given["branch"], given["commit_message"], author, actions)}


@route("GET", f"{_REPOSITORY}/commits/:sha/merge_requests", "[merge_request]")
def requests_with_commit(call, sha):
    holding = (each for each in call.project.merge_requests if sha in [v["head_commit_sha"] for v in each.versions])
    return [_view(call, each) for each in holding]


@route("GET", f"{_REPOSITORY}/commits/:sha/statuses", "[status]", "ref")
def statuses(call, sha):
    pipelines = _pipelines(call, sha)
    return [
        _only(job, "id name status description allow_failure")
        | _only(job["pipeline"], "sha ref")
        | {"pipeline_id": job["pipeline"]["id"]}
        for job in call.project.jobs
        if job["pipeline"] in pipelines and "downstream_pipeline" not in job
    ]


@route("GET", "/projects/:project/pipelines", "[pipeline]", "sha ref")
def pipelines(call):
    return _pipelines(call, call.given.get("sha"))[::-1]


@route("GET", "/projects/:project/pipelines/:number/(?P<listing>jobs|bridges)", "[job]")
def jobs(call, number, listing):
    mark = "log" if listing == "jobs" else "downstream_pipeline"
    own = [job for job in call.project.jobs if job["pipeline"]["id"] == int(number) and mark in job]
    return [_only(job, "id name status allow_failure pipeline downstream_pipeline") for job in own[::-1]]


@route("GET", "/projects/:project/jobs/:number/trace", "str")
def trace(call, number):
    return found(next((job.get("log") for job in call.project.jobs if job["id"] == int(number)), None), "Job")


@route("GET", "/projects/:project/merge_requests", "[merge_request]", "state source_branch labels order_by sort")
def merge_requests(call):
    branch = call.given.get("source_branch")
    wanted = set(filter(None, call.given.get("labels", "").split(",")))
    chosen = (each for each in call.project.merge_requests if branch in (None, each.source))
    return _listed(call, [each for each in chosen if wanted <= set(each.labels)])


@route("POST", "/projects/:project/merge_requests", "merge_request", "source_branch target_branch title description")
def create_merge_request(call):
    project, source = call.project, call.given["source_branch"]
    for each in project.merge_requests:
        if (each.source, each.source_project, each.state) == (source, project.id, "opened"):
            raise Refusal(409, [f"Another open merge request already exists for this source branch: !{each.iid}"])
    fields = {"source": source, "target": call.given["target_branch"], "source_project": project.id}
    request = MergeRequest(iid=len(project.merge_requests) + 1, title=_title(call), author=call.by, **fields)
    project.merge_requests.append(request)
    if tip := project.tips().get(source):
        project.add_version(request, tip)
    request.description = project.interpret(request, call.given.get("description", ""), call.by) or None
    # Its diff is prepared in the background.
    return _view(call, request) | {"sha": None, "detailed_merge_status": "preparing"}


@route("GET", _REQUEST, "merge_request", "include_diverged_commits_count")
def merge_request(call):
    request, project = call.item, call.project
    status = request.statuses_to_come.pop(0) if request.statuses_to_come else project.merge_status(request)
    refs = (request.source, *(f"refs/merge-requests/{request.iid}/{name}" for name in ("head", "merge")))
    pipeline = next((each for each in project.pipelines[::-1] if each["ref"] in refs), None)
    allowed = {"can_merge": project.may_merge(request, call.by)}
    shown = _view(call, request) | {"detailed_merge_status": status, "head_pipeline": pipeline, "user": allowed}
    if call.given.get("include_diverged_commits_count") == "true":
        behind = git(project.folder, "rev-list", "--count", f"{request.sha}..refs/heads/{request.target}")
        shown["diverged_commits_count"] = int(behind)
    return shown


_EDITS = "title description state_event add_labels remove_labels assignee_ids"


@route("PUT", "/projects/:project/(?P<kind>issues)/:iid", "issue", _EDITS)
@route("PUT", _REQUEST, "merge_request", f"{_EDITS} reviewer_ids")
def edit(call):
    item, given = call.item, call.given
    if given.get("title", item.title) != item.title:
        item.add_note(f"changed title from **{item.title}** to **{given['title']}**", call.by, system=True)
        item.title = _title(call)
    if given.get("description", item.description) != item.description:
        item.description = call.project.interpret(item, given["description"], call.by)
        item.add_note("changed the description", call.by, system=True)
    if "state_event" in given and item.state != "merged":
        item.end({"close": "closed", "reopen": "opened"}[given["state_event"]])
    added, removed = (filter(None, given.get(name, "").split(",")) for name in ("add_labels", "remove_labels"))
    call.project.relabel(item, added, removed, call.by)
    for role in (role for role in ("assignee", "reviewer") if f"{role}_ids" in given):
        # The free plan keeps only one.
        setattr(item, f"{role}s", [PEOPLE[number - 1] for number in given[f"{role}_ids"]][:1])
    item.updated_at = now()
    return _view(call, item)


@route("PUT", f"{_REQUEST}/merge", "merge_request", "sha squash squash_commit_message")
def merge(call):
    if not call.project.may_merge(call.item, call.by):
        raise Refusal(401, "401 Unauthorized")
    if call.project.merge_status(call.item) != "mergeable":
        raise Refusal(405, "405 Method Not Allowed")
    if call.given.get("sha", call.item.sha) != call.item.sha:
        raise Refusal(409, "SHA does not match HEAD of source branch")
    call.project.merge(call.item, call.given.get("squash"), call.given.get("squash_commit_message"))
    return _view(call, call.item)


@route("GET", f"{_REQUEST}/versions", "[version]")
def versions(call):
    return call.item.versions[::-1]


@route("GET", f"{_REQUEST}/approvals", "approvals")
def approvals(call):
    approved_by = [{"user": user(name)} for name in call.item.approvers]
    return _only(_view(call, call.item), "id iid project_id title state") | {"approved_by": approved_by}


@route("POST", f"{_REQUEST}/approve", "approvals")
def approve(call):
    call.project.approve(call.item, call.by)
    return approvals(call)


@route("GET", f"{_ITEM}/notes", "[note]", "order_by sort")
def notes(call):
    return call.item.notes if call.given.get("sort") == "asc" else call.item.notes[::-1]


@route("POST", f"{_ITEM}/notes", "note", "body internal")
def create_note(call):
    if not (body := call.project.interpret(call.item, call.given["body"], call.by)):
        raise Refusal(202, "Commands applied")
    return call.item.add_note(body, call.by, internal=call.given.get("internal", False))


@route("GET", f"{_ITEM}/resource_label_events", "[label_event]")
def label_events(call):
    return call.item.label_events


@route("GET", "/projects/:project/issues", "[issue]", "state labels author_id order_by sort")
def issues(call):
    labels, author = set(filter(None, call.given.get("labels", "").split(","))), call.given.get("author_id")
    chosen = (each for each in call.project.issues if author in (None, str(user(each.author)["id"])))
    return _listed(call, [each for each in chosen if labels <= set(each.labels)])


@route("POST", "/projects/:project/issues", "issue", "title description confidential")
def create_issue(call):
    project, confidential = call.project, call.given.get("confidential", False)
    issue = Issue(iid=len(project.issues) + 1, title=_title(call), author=call.by, confidential=confidential)
    project.issues.append(issue)
    issue.description = project.interpret(issue, call.given.get("description", ""), call.by) or None
    return _view(call, issue)


@route("GET", "/projects/:project/(?P<kind>issues)/:iid", "issue")
def issue(call):
    return _view(call, call.item)


def may_write(call, method):
    """Anyone who can see a project may write notes and open issues."""
    return method == "GET" or call.project.roles[call.by] >= DEVELOPER or "body" in call.given or "title" in call.given


def _title(call):
    if len(call.given["title"]) > 255:
        raise Refusal(400, {"title": ["is too long (maximum is 255 characters)"]})
    return call.given["title"]


def _only(fields, names):
    return {name: fields[name] for name in names.split() if name in fields}


def _pipelines(call, sha):
    """Child pipelines are left out."""
    listed = (each for each in call.project.pipelines if each["source"] != "parent_pipeline")
    return [each for each in listed if sha in (None, each["sha"]) and call.given.get("ref") in (None, each["ref"])]


def _listed(call, items):
    state, order = call.given.get("state", "all"), call.given.get("order_by", "created_at")
    assert state in ("all", "opened", "closed", "merged", "locked"), state
    ordered = sorted(items, key=lambda each: getattr(each, order), reverse=call.given.get("sort") != "asc")
    return [_view(call, each) for each in ordered if state in ("all", each.state)]


def _project(call, project):
    address = f"{call.server.url}/{project.slug}"
    names = {"path": project.slug.rpartition("/")[2], "path_with_namespace": project.slug}
    return {"id": project.id, **names, "web_url": address, "http_url_to_repo": f"{address}.git", **project.settings}


def _view(call, item):
    project, is_request = call.project, isinstance(item, MergeRequest)
    address = f"{call.server.url}/{project.slug}/-/{'merge_requests' if is_request else 'issues'}/{item.iid}"
    shared = _only(vars(item), "iid title description state labels created_at updated_at")
    shared |= {"id": project.id * 1000 + item.iid, "project_id": project.id, "web_url": address}
    shared |= {"author": user(item.author), "assignees": list(map(user, item.assignees))}
    shared["user_notes_count"] = sum(not note["system"] for note in item.notes)
    if not is_request:
        return shared | {"confidential": item.confidential}
    return shared | {
        **{"source_branch": item.source, "target_branch": item.target, "sha": item.sha},
        **{"source_project_id": item.source_project, "target_project_id": project.id},
        **{"draft": item.draft, "work_in_progress": item.draft, "reviewers": list(map(user, item.reviewers))},
        **{f"{state}_at": item.ended_at if item.state == state else None for state in ("merged", "closed")},
    }
