"""Issues: the REST list, and what GraphQL tells of one."""

from tests.support.github.routing import paged, route


@route("GET", "/repos/{owner}/{repo}/issues")
def list_issues(request):
    wanted = set(filter(None, request.query.get("labels", "").split(",")))
    issues = [_listed(i) for i in request.repo.issues if wanted <= set(i.labels) and not i.closed]
    pulls = [{**_listed(p), "pull_request": {}} for p in request.repo.pulls if wanted <= set(p.labels)]
    return paged(request, sorted(issues + pulls, key=lambda item: -item["number"]))


def _listed(issue):
    return {"number": issue.number, "labels": [{"name": name} for name in issue.labels]}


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
