"""A red default branch as a source of leads. This half reads the checks; the sandbox finds the tests that fail."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from touchstone.config.gates import has_test_gate
from touchstone.config.loop import Loop
from touchstone.core import sanitize
from touchstone.core.errors import TouchstoneError
from touchstone.core.leads import Search
from touchstone.core.run_state import Analyzing, Stopped, no_change
from touchstone.ports.forge import MOST_DETAIL, Check, CheckState, ForgeReader
from touchstone.state.store import Store
from touchstone.system.mirror import Mirror
from touchstone.system.secrets import safe_to_show

_MOST_COMMITS, _MOST_LOGS, _NAME_WIDTH = 10, 3, 100


class _Checked(NamedTuple):
    commit: str
    checks: Sequence[Check]

    def having(self, state: CheckState) -> list[Check]:
        return [check for check in self.checks if check.readable and check.state == state]

    @property
    def has_result(self) -> bool:
        return bool(self.having("failure") or (self.having("success") and not self.having("pending")))


@dataclass(frozen=True)
class RedCi:
    store: Store
    loop: Loop
    forge: ForgeReader
    mirror: Mirror

    def take(self, state: Analyzing, base: str) -> Search | Stopped:
        history = self._history(base)
        tip = latest = next(history)
        # If the tip has no result, as after `[skip ci]`, the latest commit that has one decides.
        if not tip.has_result:
            latest = next((each for each in history if each.has_result), tip)
        passing = {check.name for check in tip.having("success")}
        failed = [check for check in latest.having("failure") if check.name not in passing]
        if not (failed := failed or self._failed_workflows()):
            return no_change(state.job, "no-lead", _why_not_red(tip))
        if not has_test_gate(self.loop.at(base).all_targets):
            return no_change(state.job, "no-lead", f"no test gate is enabled to reproduce {_names(failed)}")
        green = next((each.commit for each in history if _passes(each, failed)), "")
        return Search(source="ci", evidence=_logs(failed, latest.commit), last_green=green)

    def _history(self, base: str) -> Iterator[_Checked]:
        """Newest first. The forge is asked only as far as this is read."""
        for commit in self.mirror.git.text("rev-list", "--first-parent", f"-{_MOST_COMMITS}", base).split():
            yield _Checked(commit, self.forge.checks(commit))

    def _failed_workflows(self) -> list[Check]:
        """A required workflow's latest run may be on an older commit, as a nightly one is."""
        settings = self.store.repository.forge_settings
        if not settings.required_workflows:
            return []
        branch = settings.default_branch or self.mirror.default_branch(self.forge.remote())
        states = {name: self.forge.check_state(name, branch) for name in settings.required_workflows}
        return [Check(name, state) for name, state in states.items() if state == "failure"]


def _passes(checked: _Checked, failed: Sequence[Check]) -> bool:
    """Whether the checks that fail now passed there. A commit on which they did not run shows nothing."""
    return {check.name for check in failed} <= {check.name for check in checked.having("success")}


def _why_not_red(tip: _Checked) -> str:
    commit, hidden = tip.commit[:12], [check for check in tip.checks if not check.readable]
    if hidden and len(hidden) == len(tip.checks):
        raise TouchstoneError("forge-denied", f"cannot read the checks of {commit}: {hidden[0].detail}")
    unseen = f"; not counted: {_names(hidden)}" if hidden else ""
    if pending := tip.having("pending"):
        return f"no check has failed on {commit}; still running: {_names(pending)}{unseen}"
    return f"the checks of {commit} pass{unseen}" if tip.checks else f"{commit} has no checks"


def _logs(failed: Sequence[Check], commit: str) -> str:
    """A log is redacted before it is cut, so that no part of a secret is left."""
    logged = [check for check in failed if check.detail.strip()][:_MOST_LOGS]
    logs = (f"From {_names([check])}:\n{safe_to_show(check.detail)[-MOST_DETAIL:]}" for check in logged)
    return "\n\n".join([f"Failed on {commit[:12]}: {_names(failed)}", *logs])


def _names(checks: Sequence[Check]) -> str:
    return sanitize.first_few([f'"{sanitize.line(safe_to_show(check.name), _NAME_WIDTH)}"' for check in checks], 5)
