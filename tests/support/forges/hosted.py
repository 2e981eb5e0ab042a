"""A repository on some forge, as its maintainer uses it. Nothing here goes through Touchstone's adapters."""

import base64
import uuid
from dataclasses import dataclass

import tomlkit

from tests.support.git import commit_files, git, make_checkout

BOT, MAINTAINER, STRANGER = "touchstone", "maintainer", "stranger"
# May read, and not write. The stranger may write.
OUTSIDER = "outsider"


@dataclass(frozen=True)
class SeenPullRequest:
    """`title` is as the forge shows it, so a draft's starts with `WIP: ` on Gitea."""

    number: int
    state: str
    branch: str
    head: str
    title: str
    body: str
    draft: bool
    labels: tuple[str, ...]
    author: str


def unique_name():
    return f"repo-{uuid.uuid4().hex[:10]}"


class HostedRepository:
    """Each forge adds `pull_requests` (oldest first), `comments`, `merge`, `close`, `open_as_stranger`, `set_check`,
    `comment`, `request_changes`, `set_visibility` and `protect`. People may still push to a protected branch.
    """

    def __init__(self, slug, default_branch, forge_settings, env):
        self.slug = slug
        self.default_branch = default_branch
        self.forge_settings = {**forge_settings, "slug": slug}
        self.env = env

    def check_out(self, folder, files, origin, token=None):
        """The checkout can pull and push as the maintainer. Other people work in a clone beside it."""
        signed_in = origin.replace("://", f"://{MAINTAINER}:{token}@") if token else origin
        self.origin = origin
        self.checkout = make_checkout(folder, files, signed_in, self.default_branch)
        self.clone = folder.with_name(folder.name + ".person")
        git(folder, "clone", "--quiet", folder, self.clone)
        for place in (folder, self.clone):
            git(place, "remote", "set-url", "origin", origin)
            if token:
                basic = base64.b64encode(f"{MAINTAINER}:{token}".encode()).decode()
                git(place, "config", "http.extraheader", f"Authorization: Basic {basic}")
        return self

    @property
    def forge_toml(self):
        return tomlkit.dumps({"forge": self.forge_settings})

    def branches(self):
        """Each branch's commit, by name."""
        rows = (row.split("\t") for row in git(self.clone, "ls-remote", "--heads", "origin").splitlines())
        return {ref.removeprefix("refs/heads/"): commit for commit, ref in rows}

    def push(self, files, branch=None):
        """Add a person's commit, and give it. A new branch starts from the default one."""
        branch = branch or self.default_branch
        self.switch_to(branch)
        commit = commit_files(self.clone, files)
        git(self.clone, "push", "--quiet", "origin", f"HEAD:refs/heads/{branch}")
        return commit

    def delete_branch(self, branch):
        git(self.clone, "push", "--quiet", "origin", "--delete", branch)

    def switch_to(self, branch):
        git(self.clone, "fetch", "--quiet", "--prune", "origin")
        known = git(self.clone, "for-each-ref", f"refs/remotes/origin/{branch}")
        git(self.clone, "switch", "--quiet", "--detach", f"origin/{branch if known else self.default_branch}")

    def merge_with_git(self, branch):
        self.switch_to(self.default_branch)
        git(self.clone, "merge", "--quiet", "--no-ff", "--no-edit", f"origin/{branch}")
        git(self.clone, "push", "--quiet", "origin", f"HEAD:refs/heads/{self.default_branch}")

    def ensure_branch(self, branch):
        return self.branches().get(branch) or self.push({"stranger.txt": branch}, branch)
