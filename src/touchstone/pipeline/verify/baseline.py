"""Tries the gates on the base, keeps the results for that tree, and judges a change's results against them."""

import hashlib
import json
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from touchstone import __version__
from touchstone.config.gates import WHITESPACE_GATE, PlacedGate, is_detected, runs_tests
from touchstone.core import sanitize
from touchstone.core.answers import Value
from touchstone.core.candidate import ACCEPTED, GateResult
from touchstone.core.errors import Blocked
from touchstone.pipeline.verify.failures import classify
from touchstone.pipeline.verify.gates import run_gates
from touchstone.pipeline.verify.tally import Tally, could_hide_a_failure, newly_failing, tally
from touchstone.pipeline.workspace import Workspace
from touchstone.system import folders
from touchstone.system.secrets import safe_to_show

_KEPT_CHARACTERS = 100_000
_SHOWN_LINES = 25
_SHOWN_FAILURES = 20
_CHANGED = "tracked-files-changed"
_SETUP_FAILED = re.compile(r"^setup failed: `", re.MULTILINE)
_NOT_SET_UP = re.compile(
    r"^=* *(?:\d+ (?:skipped|deselected|warnings?), )*\d+ errors? in [\d.]+s|\"before (?:all|each)\" hook|^ERROR: setUp"
    r"|ECONNREFUSED|ENOTFOUND|EAI_AGAIN|Connection refused|failure in name resolution|Network is unreachable",
    re.MULTILINE,
)


class Trial(Value):
    """A gate's result on some tree. The tally is of its whole output, of which the result may hold only the end."""

    result: GateResult
    tally: Tally
    has_refused: bool = False
    """Whether it has failed in silence on a change too, so that another change is not worth paying for."""

    @classmethod
    def of(cls, result: GateResult) -> "Trial":
        read = tally(result.output)
        ran_none = read.found_no_tests or (result.outcome == "passed" and read.passed == 0)
        kept = {"output": result.output[-_KEPT_CHARACTERS:], "tests": result.tests and not ran_none}
        return cls(result=result.model_copy(update=kept), tally=read)

    @property
    def passed(self) -> bool:
        return self.result.outcome == "passed"

    @property
    def is_silent(self) -> bool:
        """Whether it failed with no output, which leaves nothing to compare."""
        return self.result.outcome == "command-failed" and not self.result.output.strip()

    @property
    def is_comparable(self) -> bool:
        """Whether it did its work, so that a new failure would show. Only for one that did not pass."""
        if not self._started:
            return self.result.outcome == _CHANGED
        if self.result.tests:
            began = self.tally.failed_tests and self._kind != "load" and not self._lacks_set_up
            return bool(self.tally.passed or began)
        return self.tally.is_comparable

    @property
    def could_not_run(self) -> bool:
        if self.passed or self.is_comparable:
            return False
        if not self._started or self.tally.found_no_tests or self._lacks_set_up:
            return True
        return self._kind not in ("assertion", "error") if self.result.tests else self._kind == "load"

    @property
    def _started(self) -> bool:
        """Whether the gate's own command ran to its end, and failed."""
        return self.result.outcome == "command-failed" and not _SETUP_FAILED.search(self.result.output)

    @property
    def _lacks_set_up(self) -> bool:
        """Whether the totals show that no test passed, and the cause is a fixture or a server that is not there."""
        is_counted = self.tally.failed is not None or self.tally.passed == 0
        return is_counted and not self.tally.passed and bool(_NOT_SET_UP.search(self.result.output))

    @property
    def _kind(self) -> str:
        return classify(self.result.output)


@dataclass
class Baseline:
    """`gates` are all that are enabled. `file` keeps their results between runs."""

    workspace: Workspace
    base: str
    gates: Sequence[PlacedGate]
    file: Path | None = None
    _fresh: set[str] = field(default_factory=set)

    def check(self, gates: Sequence[PlacedGate]) -> None:
        """Raise if one of the gates cannot run on the base, unless it can be set aside."""
        for placed, trial in zip(gates, self.trials(gates), strict=True):
            if is_blocking(placed, trial) or trial.has_refused:
                raise cannot_run(placed, trial)

    def trials(self, gates: Sequence[PlacedGate], *, fresh: bool = False) -> list[Trial]:
        """Each gate's result on the base. With `fresh`, one that an earlier run kept does not count."""
        known = self._fresh if fresh else self._kept
        missing = [placed for placed in gates if self._key(placed) not in known]
        # A target's gates run together, as one may build what a later one tests.
        targets = {placed.target for placed in missing if placed.gate.argv != WHITESPACE_GATE.argv}
        alone = [placed for placed in missing if placed.gate.argv == WHITESPACE_GATE.argv]
        list(self.try_again([*alone, *(placed for placed in self.gates if placed.target in targets)]))
        return [self._kept[self._key(placed)] for placed in gates]

    def try_again(self, gates: Sequence[PlacedGate]) -> Iterator[Trial]:
        """Run the gates on the base, and keep each result as it comes."""
        with closing(run_gates(gates, self.workspace, self.base, self.base)) as results:
            for placed, result in zip(gates, results, strict=True):
                trial = self._kept[self._key(placed)] = Trial.of(result)
                self._fresh.add(self._key(placed))
                self._save()
                yield trial

    def run(self, gates: Sequence[PlacedGate], tree: str) -> list[GateResult]:
        """The judged results of the gates on `tree`, up to the first that the change fails."""
        before = self.trials(gates)
        slow = [is_set_aside(*pair) and pair[1].result.outcome == "timeout" for pair in zip(gates, before, strict=True)]
        wanted = [placed for placed, skipped in zip(gates, slow, strict=True) if not skipped]
        results = []
        with closing(run_gates(wanted, self.workspace, self.base, tree)) as running:
            for placed, trial, skipped in zip(gates, before, slow, strict=True):
                results.append(judged(placed, trial, trial if skipped else Trial.of(next(running))))
                if results[-1].outcome not in ACCEPTED:
                    break
        return results

    def note_refusal(self, placed: PlacedGate) -> bool:
        """Keep that a change failed this gate, if the base fails it in silence too. Says whether it does."""
        (trial,) = self.trials([placed])
        if is_at_fault := trial.is_silent and not is_set_aside(placed, trial):
            self._kept[self._key(placed)] = trial.model_copy(update={"has_refused": True})
            self._save()
        return is_at_fault

    def has_changed(self, placed: PlacedGate) -> bool:
        """Whether a gate's kept result no longer holds, as when a test depends on the date. It is tried again."""
        (kept,), (now,) = self.trials([placed]), self.trials([placed], fresh=True)
        return not now.passed and (kept.passed or bool(newly_failing(kept.tally, now.tally)))

    @cached_property
    def _kept(self) -> dict[str, Trial]:
        if self.file and self._runs_code:
            with suppress(OSError, ValidationError):
                return TypeAdapter(dict[str, Trial]).validate_json(self.file.read_bytes())
        return {}

    def _save(self) -> None:
        if not (self.file and self._runs_code):
            return
        # A gate that could not run is tried again by the next run, as its set-up may have been corrected.
        trials = ((placed, key, self._kept.get(key)) for placed in self.gates for key in [self._key(placed)])
        lasting = {key: each.model_dump() for placed, key, each in trials if each and not is_blocking(placed, each)}
        folders.write_privately(self.file, json.dumps(lasting).encode())

    @property
    def _runs_code(self) -> bool:
        return any(placed.gate.argv != WHITESPACE_GATE.argv for placed in self.gates)

    @cached_property
    def _circumstances(self) -> str:
        mirror = self.workspace.mirror
        source = (mirror.tree_of(self.base), mirror.tags(self.base)) if self._runs_code else ""
        parts = (__version__, source, self.workspace.prepared, self.workspace.sandbox.is_independent)
        return hashlib.sha256(ascii(parts).encode()).hexdigest()

    def _key(self, placed: PlacedGate) -> str:
        return hashlib.sha256(ascii((self._circumstances, placed)).encode()).hexdigest()[:24]


def is_set_aside(placed: PlacedGate, trial: Trial) -> bool:
    """Whether it is a detected gate that checked nothing: a broken linter, or a runner with no tests."""
    return is_detected(placed.gate) and not (trial.passed or trial.is_comparable or trial.result.tests)


def is_blocking(placed: PlacedGate, base: Trial) -> bool:
    return base.could_not_run and not is_set_aside(placed, base)


def judged(placed: PlacedGate, before: Trial, after: Trial) -> GateResult:
    """`after`, with an accepted outcome if it fails only as it did `before`."""
    result = after.result
    if after.passed or before.passed:
        return result
    if is_set_aside(placed, before):
        # The change may add the first test, or a fault that a step before the broken one finds.
        return result.model_copy(update={"outcome": "set-aside"}) if is_set_aside(placed, after) else result
    if result.outcome == _CHANGED != before.result.outcome or result.outcome not in (_CHANGED, before.result.outcome):
        return result
    if new := newly_failing(before.tally, after.tally):
        listed = "".join(f"\n  {name}" for name in new[:_SHOWN_FAILURES])
        return result.model_copy(update={"output": f"{result.output}\n\nThese did not fail before the change:{listed}"})
    if before.could_not_run or before.is_silent:
        return result
    is_exact = before.is_comparable and not could_hide_a_failure(before.tally, after.tally)
    failing = tuple(map(safe_to_show, list(after.tally.failed_tests)[:_SHOWN_FAILURES]))
    return result.model_copy(update={"outcome": "already-failing" if is_exact else "not-judged", "failing": failing})


def cannot_run(placed: PlacedGate, trial: Trial) -> Blocked:
    result = trial.result
    what = "the tests" if runs_tests(placed.gate) else "a gate"
    heading = f"{what} of {placed.target} cannot run on the default branch: `{shlex.join(result.argv)}`"
    lines = sanitize.printable(safe_to_show(result.output)).strip().splitlines()[-_SHOWN_LINES:]
    code = "gate-unavailable" if result.outcome == "command-unavailable" else "gate-cannot-run"
    return Blocked(code, "\n".join([f"{heading} ended as {result.outcome}", *lines, fix_for(placed, trial)]))


def fix_for(placed: PlacedGate, trial: Trial) -> str:
    """What to do about a gate that does not pass."""
    entry = f"a [[target.{placed.target}.validation]] entry with argv = {json.dumps(placed.gate.argv)}"
    if trial.result.outcome == "timeout":
        return f"Give it more than {placed.gate.timeout_seconds} seconds, with timeout_seconds in {entry}."
    if trial.result.outcome == _CHANGED:
        return "Commit what it writes, or have git ignore those files."
    if trial.is_comparable:
        failing = sanitize.first_few(list(trial.tally.failed_tests), 5) or "what fails"
        if trial.tally.stopped_early:
            return f"Mend {failing}. The runner stops there, so until then every pull request is a draft."
        return f"Mend {failing}. Until then a change is judged by what newly fails."
    return f"Make it work on a new clone with no network, or set its env, setup, services or enabled in {entry}."
