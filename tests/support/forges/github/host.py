"""The stand-in as tests use it."""

import secrets
import threading

from tests.support.forges.github import apps, schemas
from tests.support.forges.github.server import Fault, Server
from tests.support.forges.github.state import App, Repo, Said
from tests.support.forges.hosted import BOT, MAINTAINER, STRANGER, HostedRepository, SeenPullRequest, unique_name
from tests.support.git import commit_files, git

_FORK_ID = 1_000_000


class GitHub:
    """Leaving the context fails if any request or response broke GitHub's schemas."""

    provider = "github"

    def __init__(self, folder):
        self._folder = folder

    def __enter__(self):
        self.server = Server(schemas.load())
        self.url, self.requests = self.server.url, self.server.requests
        self.tokens = {login: self.mint_token(login) for login in (BOT, MAINTAINER)}
        threading.Thread(target=self.server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.server.shutdown()
        self.server.server_close()
        assert not self.server.violations, "\n".join(self.server.violations)

    def mint_token(self, login):
        """A login that ends in `[bot]` gets an App's installation token."""
        token = ("ghs_" if login.endswith("[bot]") else "ghp_") + secrets.token_hex(18)
        self.server.logins[token] = login
        return token

    def fail(self, method, path, reply, **options):
        """See `Fault`. `path` is a regular expression."""
        self.server.faults.append(Fault(method, path, reply, **options))

    def create(self, folder, files, branch="main"):
        name = unique_name()
        state = Repo(len(self.server.repos) + 1, f"acme/{name}", self._folder / name)
        git(self._folder, "init", "--quiet", "--bare", "--initial-branch", branch, name)
        self.server.repos.append(state)
        settings = {"provider": "github", "url": self.url}
        repository = GitHubRepository(self, state, branch, settings, {"GH_TOKEN": self.tokens[BOT]})
        return repository.check_out(folder, files, f"{self.url}/{state.slug}.git", self.tokens[MAINTAINER])


class GitHubRepository(HostedRepository):
    def __init__(self, server, state, *details):
        super().__init__(state.slug, *details)
        self.server, self.state = server, state

    def install_app(self, **permissions):
        """A new App, with the permissions that the docs ask for unless given. None withholds one."""
        known = self.server.server.apps
        wanted = {"metadata": "read", "contents": "write", "pull_requests": "write", **permissions}
        granted = {name: level for name, level in wanted.items() if level}
        app = App(len(known) + 1, "acme-repairs", apps.private_key().public_key(), [self.state], granted)
        known.append(app)
        return app, {"TOUCHSTONE_APP_ID": str(app.id), "TOUCHSTONE_APP_PRIVATE_KEY": apps.pem()}

    def set_visibility(self, visibility):
        self.state.settings |= {"private": visibility != "public", "visibility": visibility}

    def pull_requests(self):
        self.state.follow_branches()
        return [_seen(pull) for pull in self.state.pulls]

    def comments(self, number):
        return [comment.body for comment in self.state.numbered(number).comments]

    def comment(self, number, body, by=MAINTAINER):
        self.state.numbered(number).comments.append(Said(body, by))

    def request_changes(self, number, body, by=MAINTAINER, lines=()):
        self.state.follow_branches()
        pull = self.state.numbered(number)
        pull.reviews.append(Said(body, by, "CHANGES_REQUESTED", pull.head, lines))

    def comment_on_line(self, number, path, line, body, by=MAINTAINER):
        self.request_changes(number, "", by, [(path, line, body)])
        self.state.numbered(number).reviews[-1].state = "COMMENTED"

    def dismiss_reviews(self, number):
        for review in self.state.numbered(number).reviews:
            review.state = "DISMISSED"

    def protect(self, branch):
        self.state.protected.add(branch)

    def merge(self, number):
        self.state.follow_branches()
        pull = self.state.numbered(number)
        assert pull.state == "open" and not pull.draft, "GitHub would refuse this merge"
        self.merge_with_git(pull.branch)
        pull.state = "merged"

    def close(self, number):
        self.state.follow_branches()
        self.state.numbered(number).state = "closed"

    def open_as_stranger(self, branch, title, body="", labels=(), fork=False):
        head = self._commit_in_fork(branch) if fork else self.ensure_branch(branch)
        self.state.labels += [name for name in labels if not self.state.label_named(name)]
        return self.state.add_pull(
            **{
                "branch": branch,
                "base": self.default_branch,
                "head": head,
                "fork": _FORK_ID if fork else None,
            },
            **{"title": title, "body": body or None, "labels": list(labels), "author": STRANGER},
        ).number

    def _commit_in_fork(self, branch):
        self.switch_to(self.default_branch)
        commit = commit_files(self.clone, {"fork.txt": branch})
        git(self.state.folder, "fetch", "--quiet", self.clone, "HEAD")
        return commit

    def delete_fork(self):
        for pull in self.state.pulls:
            pull.fork = pull.fork and "deleted"

    def rename(self):
        """Moves to another owner too. `forge_settings` keeps the old name."""
        self.state.former_slugs.append(self.slug)
        self.slug = self.state.slug = f"successor/{unique_name()}"

    def set_check(self, name, branch, state, detail=""):
        self.state.statuses[self.branches()[branch], name] = {"state": state, "description": detail or None}

    def add_workflow_run(self, file, name, branch, conclusion, fork=False, event="push"):
        """Gives the id of its check suite. A `conclusion` of None is a run in progress."""
        workflows, path = self.state.workflows, f".github/workflows/{file}"
        if path not in (workflow["path"] for workflow in workflows):
            workflows.append({"id": len(workflows) + 1, "name": name, "path": path, "state": "active"})
        workflow_id = next(workflow["id"] for workflow in workflows if workflow["path"] == path)
        source = {
            "head_branch": branch,
            "head_sha": self.state.tips().get(branch, ""),
            "head_repository": {"id": _FORK_ID if fork else self.state.id},
        }
        number = len(self.state.workflow_runs) + 1
        identity = {"id": number, "check_suite_id": 100 + number, "workflow_id": workflow_id, "event": event}
        self.state.workflow_runs.append({**identity, **source, **_progress(conclusion)})
        return identity["check_suite_id"]

    def add_check_run(self, name, branch, conclusion, summary=None, annotations=(), log_url=None, suite=1):
        """With a `log_url`, it is a job of Actions."""
        number = len(self.state.check_runs) + 1
        run = {"id": number, "name": name, "head_sha": self.branches()[branch], **_progress(conclusion)}
        output = {"summary": summary, "annotations_count": len(annotations)}
        app = {"slug": "github-actions", "owner": {"login": "github"}} if log_url else None
        self.state.check_runs.append({**run, "output": output, "app": app, "check_suite": {"id": suite}})
        self.state.annotations[number], self.state.logs[number] = list(annotations), log_url


def _progress(conclusion):
    return {"status": "completed" if conclusion else "in_progress", "conclusion": conclusion}


def _seen(pull):
    return SeenPullRequest(
        *(pull.number, pull.state, pull.branch, pull.head, pull.title, pull.body or ""),
        *(pull.draft, tuple(pull.labels), pull.author),
    )
