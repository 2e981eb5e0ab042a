"""Our files in a repository. A pull request deletes the committed ones, and the rest are deleted on disk."""

import hashlib
import posixpath
import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from touchstone.config.files import Files, FolderFiles
from touchstone.config.locate import GENERATED_PATH
from touchstone.config.loop import authors
from touchstone.core.conventions.branches import own_branch
from touchstone.core.errors import Blocked
from touchstone.deploy.actions.workflow import MARK, WORKFLOW_PATH
from touchstone.deploy.housekeeping.branches import REMOVAL_TRAILER, Repo, kind_of
from touchstone.deploy.housekeeping.steps import Item, Left, Stage, Step, deletion
from touchstone.fleet.project.member import FRAGMENT_PATH
from touchstone.fleet.project.shared_files import FOLDER, LISTED_FILE, short_digest
from touchstone.pipeline.conventions.commits import Draft
from touchstone.pipeline.conventions.wording import Wording
from touchstone.ports.forge import NewPullRequest, PullRequest
from touchstone.system import clock
from touchstone.system.git import Git

_TITLE = "Remove Touchstone's files"
_BODY = (
    "`touchstone remove` opened this. It deletes Touchstone's configuration and the files that Touchstone wrote, "
    "and leaves the briefs and pipelines that people wrote.\n\nDelete this branch when you merge it."
)
_WRITTEN_BY_US = re.compile(r"\A\W*(?:Generated|Written) by .*touchstone", re.IGNORECASE)


def our_paths(files: Files, config: str | None, generated: str | None) -> list[str]:
    """The configuration comes last, as a second try needs it. A copy of a fleet's brief is ours until it is edited."""

    def text(path: str) -> str:
        return (files.read(path) or b"").decode("utf-8-sig", errors="replace")

    beside = partial(posixpath.join, posixpath.dirname(config or ""))
    layers = dict.fromkeys(map(posixpath.normpath, (beside(generated or GENERATED_PATH), FRAGMENT_PATH)))
    delivered = [
        path
        for path, digest in LISTED_FILE.findall(text(FRAGMENT_PATH))
        if posixpath.normpath(path).startswith(FOLDER)
        and short_digest(text(path).replace("\r\n", "\n").encode()) == digest
    ]
    return [
        *([WORKFLOW_PATH] if text(WORKFLOW_PATH).startswith(MARK) else []),
        *delivered,
        *(path for path in layers if _WRITTEN_BY_US.match(text(path))),
        *([config] if config and files.read(config) is not None else []),
    ]


def is_removal(pull: PullRequest) -> bool:
    return pull.internal and kind_of(pull.branch) == "remove"


def on_default_branch(repo: Repo, paths: Sequence[str]) -> Iterator[Item]:
    if pull := next(filter(is_removal, repo.open_pulls), None):
        yield _to_merge(pull)
    elif paths:
        yield Step(Stage.FORGE, f"open a pull request that deletes {', '.join(paths)}", partial(_propose, repo, paths))


def _to_merge(pull: PullRequest) -> Left:
    return Left("the committed files", f"merge {pull.url}, delete its branch {pull.branch}, and pull")


def _propose(repo: Repo, paths: Sequence[str]) -> Left:
    upstream, mirror, git = repo.upstream, repo.mirror, repo.settings.git
    # A file that lies behind a link to a folder is listed under its real path.
    listed = (
        posixpath.join(upstream.files.real_path(posixpath.dirname(path)), posixpath.basename(path)) for path in paths
    )
    tree = mirror.tree_with_files(upstream.commit, dict.fromkeys(map(posixpath.normpath, listed)))
    wording = Wording(git, mirror, upstream.commit, list(paths), "remove", "chore")
    subject = wording.subject(_TITLE)
    message = f"{subject}\n\nTouchstone no longer works on this repository.\n\n{REMOVAL_TRAILER}: {tree}\n"
    draft = Draft(tree, (upstream.commit,), message, clock.now(), authors(git)[0])
    branch = own_branch(git.branch_prefix, f"remove-{hashlib.sha256(ascii(draft).encode()).hexdigest()[:12]}")
    if not upstream.committer.make_branch(draft, branch, None, lambda new: mirror.push(repo.forge.remote(), [new])):
        raise Blocked("branch-taken", f"someone else has just made the branch {branch}")
    new = NewPullRequest(branch, upstream.branch, wording.title(_TITLE, subject), _BODY)
    return _to_merge(repo.forge.create_pull_request(new))


def in_checkout(checkout: Path, config: str | None, generated: str | None, committed: Sequence[str]) -> Iterator[Item]:
    """`committed` are the paths that the pull request deletes, which the next `git pull` removes here."""
    paths = our_paths(FolderFiles(checkout), config, generated)
    tracked = set((Git(checkout).optional("ls-files", "-z", "--", *paths) or "").split("\0")) if paths else set()
    for path in paths:
        file = checkout / path
        if path in tracked:
            if path not in committed:
                yield Left(f"{file}, which git tracks there", f"pull, and if it is still there, run `git rm {path}`")
        elif file.parent.resolve() != checkout.resolve() / posixpath.dirname(path):
            yield Left(f"{file}, which lies behind a link", "delete it if nothing else uses it")
        else:
            yield deletion(Stage.SETTINGS, file, up_to=checkout / path.partition("/")[0])
