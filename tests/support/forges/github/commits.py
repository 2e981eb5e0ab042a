"""`createCommitOnBranch`. As GitHub does, it signs the commit and names the token's account as its author."""

import base64
import tempfile
from pathlib import Path

from tests.support.forges.signing import make_key
from tests.support.git import git


def create(server, login, fields):
    repo, branch = server.repo_named(fields["branch"]["repositoryNameWithOwner"]), fields["branch"]["branchName"]
    assert repo.tips()[branch] == fields["expectedHeadOid"]
    with tempfile.TemporaryDirectory() as scratch:
        key, clone = make_key(Path(scratch, "key")), Path(scratch, "clone")
        git(scratch, "clone", "--quiet", "--branch", branch, repo.folder, clone)
        for each in fields["fileChanges"]["additions"]:
            (clone / each["path"]).parent.mkdir(parents=True, exist_ok=True)
            (clone / each["path"]).write_bytes(base64.b64decode(each["contents"]))
        for each in fields["fileChanges"]["deletions"]:
            (clone / each["path"]).unlink()
        git(clone, "add", "--all")
        options = (
            "--author",
            f"{login} <{login}@example.invalid>",
            "--message",
            "{headline}\n\n{body}".format(**fields["message"]),
        )
        git(clone, "-c", "gpg.format=ssh", "commit", "--quiet", f"--gpg-sign={key}", *options)
        git(clone, "push", "--quiet", "origin", branch)
    return {}
