"""The routes for looking after a pull request: comments, rules, failures and merging."""

import subprocess
import tempfile

from tests.support.forges.github.routing import Reply, error, paged, route
from tests.support.forges.hosted import BOT, MAINTAINER, STRANGER
from tests.support.git import ENVIRONMENT, git

_REPO = "/repos/{owner}/{repo}"
_PERMISSIONS = {MAINTAINER: "admin", BOT: "write", STRANGER: "write"}
_MERGES = {
    "merge": lambda base, head, message: [("merge", "--no-ff", "--no-edit", head)],
    "squash": lambda base, head, message: [("merge", "--squash", head), ("commit", "--message", message)],
    "rebase": lambda base, head, message: [("rebase", base, head)],
}


@route("GET", _REPO + "/issues/{issue_number}/comments")
def list_comments(request, issue_number):
    comments = enumerate(_pull(request, issue_number).comments, 1)
    return paged(request, [{**_said(number, said), "created_at": said.at} for number, said in comments])


@route("GET", _REPO + "/pulls/{pull_number}/reviews")
def list_reviews(request, pull_number):
    reviews = [
        {**_said(number, said), "state": said.state, "commit_id": said.commit, "submitted_at": said.at}
        for number, said in enumerate(_pull(request, pull_number).reviews, 1)
    ]
    return paged(request, reviews)


@route("GET", _REPO + "/pulls/{pull_number}/comments")
def list_line_comments(request, pull_number):
    comments = [
        {
            **{"pull_request_review_id": number, "user": {"login": said.author}, "created_at": said.at},
            **{"path": path, "line": line, "body": text, "diff_hunk": _hunk(request.repo, said.commit, path, line)},
        }
        for number, said in enumerate(_pull(request, pull_number).reviews, 1)
        for path, line, text in said.lines
    ]
    return paged(request, comments)


@route("GET", _REPO + "/collaborators/{username}/permission")
def get_permission(request, username):
    return Reply(200, {"permission": _PERMISSIONS.get(username, "read")})


@route("DELETE", _REPO + "/issues/{issue_number}/labels/{name}")
def remove_label(request, issue_number, name):
    labels = _pull(request, issue_number).labels
    if name not in labels:
        return error(404, "Label does not exist")
    labels.remove(name)
    return Reply(200, [{"name": name} for name in labels])


@route("GET", _REPO + "/branches/{branch}")
def get_branch(request, branch):
    if branch not in request.repo.tips():
        return error(404, "Branch not found")
    commit = {"sha": request.repo.tips()[branch], "author": {}, "committer": {}}
    return Reply(200, {"name": branch, "commit": commit, "protected": branch in request.repo.protected})


@route("GET", _REPO + "/branches/{branch}/protection")
def get_protection(request, branch):
    return error(404, "Not Found")


@route("GET", _REPO + "/rules/branches/{branch}")
def list_rules(request, branch):
    return paged(request, request.repo.rules.get(branch, []))


@route("GET", _REPO + "/check-runs/{check_run_id}/annotations")
def list_annotations(request, check_run_id):
    return paged(request, request.repo.annotations[int(check_run_id)])


@route("GET", _REPO + "/actions/jobs/{job_id}/logs")
def get_log(request, job_id):
    return Reply(302, None, {"Location": request.repo.logs[int(job_id)]})


@route("PUT", _REPO + "/pulls/{pull_number}/merge")
def merge(request, pull_number):
    request.repo.follow_branches()
    pull = _pull(request, pull_number)
    if request.body.get("sha", pull.head) != pull.head:
        return error(409, "Head branch was modified. Review and try the merge again.")
    if pull.state != "open" or pull.draft or not _merged(request.repo, pull, request.body):
        return error(405, "Pull Request is not mergeable")
    pull.state = "merged"
    return Reply(200, {"merged": True, "sha": request.repo.tips()[pull.base]})


def _merged(repo, pull, fields):
    """As for an administrator's token, no rule of the base branch stands in the way."""
    message = f"{fields.get('commit_title', f'{pull.title} (#{pull.number})')}\n\n{fields.get('commit_message', '')}"
    with tempfile.TemporaryDirectory() as clone:
        git(clone, "clone", "--quiet", "--branch", pull.base, repo.folder, ".")
        for step in _MERGES[fields.get("merge_method", "merge")](pull.base, pull.head, message):
            if subprocess.run(["git", *step], cwd=clone, env=ENVIRONMENT, capture_output=True).returncode:
                return False
        git(clone, "push", "--quiet", "origin", f"HEAD:refs/heads/{pull.base}")
    return True


def _hunk(repo, commit, path, line):
    """GitHub's hunk ends at the line that the comment is on. This one shows the file as if it were new."""
    rows = git(repo.folder, "show", f"{commit}:{path}").splitlines()[:line]
    return "\n".join([f"@@ -0,0 +1,{line} @@", *(f"+{row}" for row in rows)])


def _pull(request, number):
    return request.repo.numbered(number)


def _said(number, said):
    return {"id": number, "body": said.body, "user": {"login": said.author}}
