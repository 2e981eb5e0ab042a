"""The stand-in as a test uses it. Projects are in a subgroup, on a server under a path prefix."""

import secrets
import threading

from tests.support.forges.gitlab.server import Server
from tests.support.forges.gitlab.state import PEOPLE, MergeRequest, Project, new_id
from tests.support.forges.hosted import BOT, MAINTAINER, STRANGER, HostedRepository, SeenPullRequest, unique_name
from tests.support.git import commit_files, git

GROUP = "acme/platform"


class GitLab:
    provider = "gitlab"

    def __init__(self, folder):
        self._folder, self.server = folder, Server()
        self.url = self.server.url
        self.tokens = {name: f"made-up-{secrets.token_hex(10)}" for name in PEOPLE}
        self.server.logins = {token: name for name, token in self.tokens.items()}

    def __enter__(self):
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.server.shutdown()
        self.server.server_close()
        assert self.server.violations == []

    def add_project(self, slug, branch="main", **settings):
        project = Project(slug, self._folder / f"{new_id()}.git")
        project.settings |= settings
        git(self._folder, "init", "--quiet", "--bare", "--initial-branch", branch, project.folder)
        self.server.projects.append(project)
        return project

    def create(self, folder, files, branch="main", organization=GROUP, name=None):
        project = self.add_project(f"{organization}/{name or unique_name()}", branch)
        settings, env = {"provider": "gitlab", "url": self.url}, {"GITLAB_TOKEN": self.tokens[BOT]}
        repository = GitLabRepository(self, project, project.slug, branch, settings, env)
        return repository.check_out(folder, files, f"{self.url}/{project.slug}.git", self.tokens[MAINTAINER])


class GitLabRepository(HostedRepository):
    def __init__(self, host, project, *details):
        super().__init__(*details)
        self.host, self.project = host, project

    def api(self, method, path, body=None, by=MAINTAINER):
        path = f"/projects/{self.project.id}{path}"
        status, answer, _ = self.host.server.answer(method, path, body or {}, self.host.tokens[by])
        assert status < 300, answer
        return answer

    def merge_request(self, number):
        return self.project.merge_requests[number - 1]

    def pull_requests(self):
        return list(map(_seen, self.project.merge_requests))

    def comments(self, number):
        return [note["body"] for note in self.merge_request(number).notes if not note["system"]]

    def comment(self, number, body, by=MAINTAINER):
        self.api("POST", f"/merge_requests/{number}/notes", {"body": body}, by)

    def comment_on_line(self, number, path, line, body, by=MAINTAINER):
        request = self.merge_request(number)
        position = {"head_sha": request.sha, "new_path": path, "old_path": path, "new_line": line, "old_line": None}
        request.add_note(body, by, type="DiffNote", position=position | {"line_range": None})

    def request_changes(self, number, body, by=MAINTAINER, lines=()):
        """`lines` holds a path, a line and a text for each comment on a line."""
        for line in lines:
            self.comment_on_line(number, *line, by)
        if body:
            self.comment(number, body, by)
        self.merge_request(number).reviewers.append(by)
        self.merge_request(number).add_note("requested changes", by, system=True)

    def dismiss_reviews(self, number):
        self.api("PUT", f"/merge_requests/{number}", {"reviewer_ids": []})

    def set_visibility(self, visibility):
        self.project.settings["visibility"] = visibility

    def protect(self, branch):
        self.project.protected.append(branch)

    def merge(self, number):
        self.api("PUT", f"/merge_requests/{number}/merge")

    def close(self, number):
        self.api("PUT", f"/merge_requests/{number}", {"state_event": "close"})

    def open_as_stranger(self, branch, title, body="", labels=(), fork=False):
        number = len(self.project.merge_requests) + 1
        if fork:
            self._open_from_fork(number, branch, title)
        else:
            self.ensure_branch(branch)
            fields = {"source_branch": branch, "target_branch": self.default_branch, "title": title}
            self.api("POST", "/merge_requests", fields, STRANGER)
        self.api("PUT", f"/merge_requests/{number}", {"description": body, "add_labels": ",".join(labels)})
        return number

    def delete_fork(self):
        for request in (each for each in self.project.merge_requests if each.source_project != self.project.id):
            request.source_project = None
            request.end("closed")

    def set_check(self, name, branch, state, detail=""):
        """As another service posts a status, which GitLab puts in a pipeline of its own."""
        sha, status = self.project.tips()[branch], {"failure": "failed"}.get(state, state)
        known = (each for each in self.project.pipelines if (each["sha"], each["ref"]) == (sha, branch))
        pipeline = next(known, None) or self.project.add_pipeline(sha, branch, status, "external")
        self.project.add_job(pipeline, name, status, description=detail or None)
        states = {job["name"]: job["status"] for job in self.project.jobs if job["pipeline"] is pipeline}.values()
        pipeline["status"] = next(each for each in ("pending", "failed", "success") if each in states)

    def rename(self):
        """`forge_settings` keeps the old name."""
        self.project.former_slugs.append(self.slug)
        self.slug = self.project.slug = f"{GROUP}/{unique_name()}"

    def _open_from_fork(self, number, branch, title):
        self.switch_to(self.default_branch)
        commit = commit_files(self.clone, {"fork.txt": branch})
        git(self.project.folder, "fetch", "--quiet", self.clone, "HEAD")
        fields = {"source": branch, "target": self.default_branch, "source_project": new_id()}
        self.project.merge_requests.append(MergeRequest(iid=number, title=title, author=STRANGER, **fields))
        self.project.add_version(self.merge_request(number), commit)


def _seen(request):
    state = "open" if request.state == "opened" else request.state
    words = (request.title, request.description or "")
    return SeenPullRequest(
        request.iid, state, request.source, request.sha, *words, request.draft, tuple(request.labels), request.author
    )
