"""Issues: the REST routes, and what GraphQL tells of one."""

from tests.support.forges.github.routing import Reply, error, paged, route

_ISSUES = "/repos/{owner}/{repo}/issues"


@route("GET", _ISSUES)
def list_issues(request):
    wanted = set(filter(None, request.query.get("labels", "").split(",")))
    issues = [(each, _json(each, not each.closed)) for each in request.repo.issues]
    pulls = [(each, {**_json(each, each.state == "open"), "pull_request": {}}) for each in request.repo.pulls]
    listed = [
        item
        for each, item in issues + pulls
        if wanted <= set(each.labels)
        and request.query.get("state", "open") in ("all", item["state"])
        and request.query.get("creator") in (None, each.author)
    ]
    return paged(request, sorted(listed, key=lambda item: -item["number"]))


@route("POST", _ISSUES)
def create_issue(request):
    return Reply(201, _json(request.repo.add_issue(**request.body, author=request.login), True))


@route("GET", _ISSUES + "/{issue_number}")
def get_issue(request, issue_number):
    issue = request.repo.numbered(issue_number)
    return Reply(200, _json(issue, not issue.closed)) if issue else error(410, "This issue was deleted")


@route("PATCH", _ISSUES + "/{issue_number}")
def update_issue(request, issue_number):
    issue = request.repo.numbered(issue_number)
    issue.body, issue.closed = request.body["body"], request.body["state"] == "closed"
    return get_issue(request, issue_number)


def _json(issue, is_open):
    return {
        "number": issue.number,
        "state": "open" if is_open else "closed",
        "body": issue.body,
        "user": {"login": issue.author} if issue.author else None,
        "labels": [{"name": name} for name in issue.labels],
    }


def describe(server, repo, number):
    issue = next((issue for issue in repo.issues if issue.number == number), None)
    return issue and {
        "url": f"{server}/{repo.slug}/issues/{number}",
        "title": issue.title,
        "body": issue.body,
        "closed": issue.closed,
        "lastEditedAt": issue.edited_at,
        "assignees": {"totalCount": len(issue.assignees)},
        "labels": {"nodes": [{"name": name} for name in issue.labels]},
        "timelineItems": {"nodes": issue.events},
    }
