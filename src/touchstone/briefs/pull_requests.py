"""Pull requests that change a brief. They have no finding's marker, so no wake merges, repairs or closes one."""

import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from pydantic import ValidationError

from touchstone.briefs.commits import Commits
from touchstone.briefs.edits import files_for
from touchstone.briefs.text import Brief, LoopBrief
from touchstone.config.files import CommitFiles
from touchstone.config.loop import authors
from touchstone.core.answers import Value
from touchstone.core.conventions.branches import is_brief_branch, own_branch
from touchstone.core.conventions.seals import ALONE, sealed
from touchstone.core.errors import Blocked, TouchstoneError
from touchstone.core.patches.risk import CI_DEFINITIONS
from touchstone.core.paths import protects
from touchstone.pipeline.analyze.prompts import digest_of
from touchstone.pipeline.conventions.commits import Committer, Draft
from touchstone.pipeline.conventions.people import add_labels_and_people
from touchstone.pipeline.conventions.template import find_template, with_template
from touchstone.pipeline.conventions.wording import Wording
from touchstone.ports.forge import Forge, NewPullRequest, PullRequest
from touchstone.system import clock
from touchstone.system.mirror import Mirror
from touchstone.system.secrets import safe_to_show
from touchstone.worker.worker import Worker

_MARK = re.compile(r"^<!-- touchstone-brief (\{[^\n]*\}) -->\r?$", re.MULTILINE)
_PULL_REQUESTS_SEARCHED = 5_000


class Mark(Value):
    """The hidden last line, which tells every host what has been proposed. `answers` are findings' ids."""

    loop: str
    version: str
    answers: tuple[str, ...] = ()


class Earlier(NamedTuple):
    pull: PullRequest
    mark: Mark


@dataclass(frozen=True)
class DefaultBranch:
    brief: LoopBrief
    forge: Forge
    mirror: Mirror
    name: str
    commit: str

    @classmethod
    def fetch(cls, worker: Worker, brief: LoopBrief) -> "DefaultBranch":
        repository, forge = worker.store.repository, worker.adapters.forge()
        mirror = Mirror.create(repository.state.mirror)
        name = repository.forge_settings.default_branch or mirror.default_branch(forge.remote())
        return cls(brief, forge, mirror, name, mirror.fetch_branch(forge.remote(), name))

    @cached_property
    def earlier(self) -> list[Earlier]:
        """The loop's proposals and rollbacks, newest first. Anyone can write a mark, so forks do not count."""
        pulls = islice(self.forge.newest_pull_requests(), _PULL_REQUESTS_SEARCHED)
        own = (pull for pull in pulls if (pull.ours or pull.internal) and is_brief_branch(pull.branch))
        return [Earlier(pull, mark) for pull in own if (mark := _mark_in(pull)) and mark.loop == self.brief.loop.name]

    def check_can_change_brief(self, fix: str) -> None:
        """Raises unless a pull request could change the very brief that the loop has now."""
        path, loop = self.brief.loop.config_path, self.brief.loop.name
        found = Commits(self.brief, self.mirror.git, path).brief_at(self.commit) if path else None
        if found is None:
            cause = f"the brief of {loop} is not set on {self.name}, so no pull request can change it"
            raise Blocked("brief-not-committed", f"{cause}; push the configuration and the brief, or {fix}")
        if found != (self.brief.reference, self.brief.current):
            cause = f"{self.name} has another brief for {loop} ({found[1].digest}) than the one in use"
            raise Blocked("brief-differs", f"{cause} ({self.brief.current.digest}); pull or push first, or {fix}")
        self.forge.check_can_push()

    def open(self, new: Brief, summary: str, body: str, answers: tuple[str, ...] = ()) -> PullRequest:
        """Safe to repeat after a kill. `summary` is for the title and the commit's subject."""
        loop, settings = self.brief.loop.name, self.brief.loop.config.settings
        files = self._files_for(new)
        wording = Wording(settings.git, self.mirror, self.commit, list(files), loop, "chore")
        subject, change = wording.subject(summary), f"{loop} {self.brief.current.digest} {new.digest}"
        why = "It answers what maintainers declined." if answers else "It restores an earlier version."
        tree = self.mirror.tree_with_files(self.commit, files)
        message = sealed(f"{subject}\n\n{why}\n\n", ALONE, tree, (self.commit,))
        branch = own_branch(settings.git.branch_prefix, f"brief-{digest_of(f'{change} {len(self.earlier)}')}")
        self._push(Draft(tree, (self.commit,), message, clock.now(), authors(settings.git)[0]), branch)
        rules = self.forge.description_rules()
        template = find_template(self.mirror, self.commit, rules) if settings.forge.pull_request_template else ""
        mark = Mark(loop=loop, version=new.digest, answers=answers).model_dump_json()
        body = with_template(safe_to_show(body), template, rules.longest).rstrip()
        body += f"\n\n<!-- touchstone-brief {mark} -->\n"
        pull = self.forge.create_pull_request(NewPullRequest(branch, self.name, wording.title(summary, subject), body))
        add_labels_and_people(self.forge, pull, settings.forge)
        return pull

    def _files_for(self, new: Brief) -> Mapping[str, bytes]:
        files, folder = CommitFiles(self.mirror, self.commit), posixpath.dirname(str(self.brief.loop.config_path))
        wanted = files_for(self.brief, new, lambda name: files.read(posixpath.join(folder, name)))
        placed = {files.real_path(posixpath.join(folder, name)): content for name, content in wanted.items()}
        if path := next((path for path in placed if protects(CI_DEFINITIONS, path)), None):
            raise Blocked("config-link", "the brief is among the files that define CI; move it elsewhere", path=path)
        return placed

    def _push(self, draft: Draft, branch: str) -> None:
        mirror, remote = self.mirror, self.forge.remote()
        tip = mirror.fetch(remote, f"refs/heads/{branch}", "refs/touchstone/brief")
        if (
            tip
            and mirror.resolve(f"{tip}^")
            and self._changes(f"{tip}^", tip) == self._changes(self.commit, draft.tree)
        ):
            return  # An earlier try pushed it.
        committer = Committer(self.brief.loop.config.settings.git, self.forge, mirror)
        if not committer.make_branch(draft, branch, tip, lambda update: mirror.push(remote, [update])):
            raise TouchstoneError("branch-taken", f'the branch "{branch}" holds other work; rename or delete it')

    def _changes(self, before: str, after: str) -> list[str]:
        return self.mirror.git.paths("diff-tree", "-r", "-z", before, after)


def _mark_in(pull: PullRequest) -> Mark | None:
    try:
        return Mark.model_validate_json(found[-1]) if (found := _MARK.findall(pull.body)) else None
    except ValidationError:
        return None
