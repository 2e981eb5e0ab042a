"""Makes the lease's commits, which a forge's rules may apply to as well."""

from dataclasses import dataclass

from touchstone.core.conventions.branches import own_branch
from touchstone.pipeline.conventions.commits import Committer, Draft
from touchstone.pipeline.conventions.wording import Wording
from touchstone.system import clock


@dataclass(frozen=True)
class LeaseCommits:
    committer: Committer
    default_branch: str | None

    @property
    def branch(self) -> str:
        return own_branch(self.committer.settings.branch_prefix, "lease")

    def bare(self, tree: str, record: str) -> str:
        """Its message is the record alone, which every release can read."""
        committer, key = self.committer, self.committer.key
        if key is None:
            return committer.mirror.commit(tree, None, record, clock.now())
        return committer.mirror.commit(tree, None, record, clock.now(), committer.account, sign=key.sign)

    def subject(self) -> str:
        mirror, remote = self.committer.mirror, self.committer.forge.remote()
        base = mirror.fetch_branch(remote, self.default_branch or mirror.default_branch(remote))
        return Wording(self.committer.settings, mirror, base, loop="lease", kind="chore").subject("Renew the lease")

    def conventional(self, tree: str, parent: str | None, message: str) -> str:
        return self.committer.make_here(Draft(tree, (parent,) if parent else (), message, clock.now()))
