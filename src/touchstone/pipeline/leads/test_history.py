"""Finds the commit at which each failing test began to fail, by running it on earlier commits."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from touchstone.config.gates import PlacedGate
from touchstone.pipeline.runners.report import FAILED, CaseId
from touchstone.pipeline.verify.baseline import Baseline
from touchstone.pipeline.verify.reruns import Results, rerun
from touchstone.system.secrets import safe_to_show

_WITHOUT_GREEN, _MOST_COMMITS = 20, 200
_SHOWN_COMMITS, _SHOWN_CHARACTERS = 20, 4_000


@dataclass
class History:
    """`green` is the last commit whose checks passed, or empty. Every commit is run with the base's dependencies."""

    baseline: Baseline
    placed: PlacedGate
    green: str
    _began: float = field(default_factory=time.monotonic)

    @cached_property
    def commits(self) -> list[str]:
        """The commits up to the base, oldest first. They start at the green one, if it is among them."""
        most = _MOST_COMMITS if self.green else _WITHOUT_GREEN
        rows = self.baseline.workspace.mirror.git.text("rev-list", "--first-parent", f"-{most}", self.baseline.base)
        commits = rows.split()[::-1]
        return commits[commits.index(self.green) :] if self.green in commits else commits

    @property
    def starts_green(self) -> bool:
        return self.commits[0] == self.green

    def at(self, commit: str, tests: Sequence[CaseId]) -> Results:
        """Runs the tests once on the commit. A test that the commit lacks has no result."""
        mirror = self.baseline.workspace.mirror
        tree = mirror.tree_of(commit)
        files = mirror.files(tree)
        found = rerun(self.baseline, self.placed, tree, [test for test in tests if test.file in files], 1)
        return {test: found.get(test, []) for test in tests}

    def first_failures(self, tests: Sequence[CaseId], good: int = 0, bad: int | None = None) -> dict[CaseId, str]:
        """Bisects tests that fail on the base and not on the oldest commit. Some are left out when time is up."""
        bad = len(self.commits) - 1 if bad is None else bad
        if bad - good == 1:
            return dict.fromkeys(tests, self.commits[bad])
        if not tests or bad == good or time.monotonic() - self._began > self.placed.gate.timeout_seconds:
            return {}
        middle = (good + bad) // 2
        results = self.at(self.commits[middle], tests)
        early = [test for test in tests if any(case.outcome in FAILED for case in results[test])]
        late = [test for test in tests if test not in early]
        return self.first_failures(early, good, middle) | self.first_failures(late, middle, bad)

    def suspects(self, first_failure: str | None) -> str:
        """Describes to the agent the commits that may have caused the failure."""
        since = f"since the checks passed on {self.green[:12]}" if self.starts_green else "up to now"
        recent = self.commits[self.starts_green :][::-1][:_SHOWN_COMMITS]
        text = f"The latest commits {since}:\n{self._log('--no-walk=unsorted', *recent)}"
        if first_failure:
            change = self._log("-1", "--first-parent", "-m", "--stat=160", first_failure)
            text = f"It began to fail with this commit:\n{change}\n\n{text}"
        return text

    def _log(self, *arguments: str) -> str:
        text = self.baseline.workspace.mirror.git.text("log", "--format=%h %<(120,trunc)%s", "--abbrev=12", *arguments)
        return "\n".join(line.rstrip() for line in safe_to_show(text).splitlines())[:_SHOWN_CHARACTERS]
