"""A member on the local forge, made again with SHA-256 object names."""

import shutil

from tests.support.git import git
from tests.support.member import FILES


def convert_to_sha256(member):
    origin = member.checkout.with_suffix(".git")
    for folder in (origin, member.checkout / ".git", member.repository.clone):
        shutil.rmtree(folder)
    git(origin.parent, "init", "--bare", "--object-format=sha256", "--initial-branch=main", origin)
    git(member.checkout, "init", "--object-format=sha256", "--initial-branch=main")
    git(member.checkout, "remote", "add", "origin", origin)
    git(member.checkout, "add", *FILES)
    git(member.checkout, "commit", "--message", "Start")
    git(member.checkout, "push", "--set-upstream", "origin", "main")
    git(origin.parent, "clone", origin, member.repository.clone)
