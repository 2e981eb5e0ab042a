"""Real git repositories for tests, untouched by the machine's own git configuration."""

import os
import subprocess
from pathlib import Path

ENVIRONMENT = {
    "PATH": os.environ["PATH"],
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_AUTHOR_NAME": "Maintainer",
    "GIT_AUTHOR_EMAIL": "maintainer@example.invalid",
    "GIT_COMMITTER_NAME": "Maintainer",
    "GIT_COMMITTER_EMAIL": "maintainer@example.invalid",
}


def git(folder, *args):
    done = subprocess.run(
        ["git", "-C", str(folder), *map(str, args)], env=ENVIRONMENT, capture_output=True, errors="replace"
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.rstrip("\n")


def write_files(folder, files):
    for name, content in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())


def commit_files(checkout, files, message="Change files"):
    write_files(checkout, files)
    git(checkout, "add", "--all")
    git(checkout, "commit", "--quiet", "--allow-empty", "--message", message)
    return git(checkout, "rev-parse", "HEAD")


def make_checkout(folder, files, origin=None, branch="main"):
    """A checkout with `files` pushed to `origin`: by default a new bare repository, `<folder>.git`."""
    folder.mkdir(parents=True)
    if origin is None:
        origin = folder.with_name(folder.name + ".git")
        git(folder.parent, "init", "--quiet", "--bare", "--initial-branch", branch, origin)
    git(folder, "init", "--quiet", "--initial-branch", branch)
    commit_files(folder, files, "Start")
    git(folder, "remote", "add", "origin", origin)
    git(folder, "push", "--quiet", "--set-upstream", "origin", branch)
    return folder


def add_submodule(checkout, path, url, commit, extra=""):
    """Commits and pushes a submodule that is not checked out."""
    with (checkout / ".gitmodules").open("a") as file:
        file.write(f'[submodule "{path}"]\npath = {path}\nurl = {url}\n{extra}\n')
    (checkout / path).mkdir(parents=True)
    git(checkout, "update-index", "--add", "--cacheinfo", f"160000,{commit},{path}")
    commit = commit_files(checkout, {})
    git(checkout, "push", "--quiet")
    return commit
