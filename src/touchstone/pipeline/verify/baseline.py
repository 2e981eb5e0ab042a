"""Tries the gates on the base, and keeps the results for that tree."""

import hashlib
import json
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import takewhile
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from touchstone import __version__
from touchstone.config.gates import WHITESPACE_GATE, PlacedGate, is_detected, runs_tests
from touchstone.core import sanitize
from touchstone.core.answers import Value
from touchstone.core.candidate import GateResult
from touchstone.core.errors import Blocked
from touchstone.core.targets import BUILD
from touchstone.pipeline.runners.report import Report
from touchstone.pipeline.verify.failures import classify
from touchstone.pipeline.verify.gates import GateRun, run_gates
from touchstone.pipeline.verify.memo import Memo
from touchstone.pipeline.verify.tally import Tally, newly_failing, tally
from touchstone.pipeline.workspace import Workspace
from touchstone.system import folders
from touchstone.system.secrets import safe_to_show

_KEPT_CHARACTERS = 100_000
_SHOWN_LINES = 25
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
    report: Report | None = None
    has_refused: bool = False
    """Whether it has failed with no output on a change too, so that another change is not worth paying for."""

    @classmethod
    def of(cls, run: GateRun) -> "Trial":
        (result, report), read = run, tally(run.result.output)
        ran_none = read.found_no_tests or (result.outcome == "passed" and read.passed == 0)
        if report and report.is_complete and (report.passed or result.outcome == "passed"):
            ran_none = not (report.passed or report.failed or read.passed)
        # Another runner in the same script ran the tests.
        report = None if report and not report.cases and read.passed else report
        kept = {"output": result.output[-_KEPT_CHARACTERS:], "tests": result.tests and not ran_none}
        runners = {"runners": report.runners if report else ()}
        return cls(result=result.model_copy(update=kept | runners), tally=read, report=report)

    def ending_as(self, **changes: object) -> "Trial":
        return self.model_copy(update={"result": self.result.model_copy(update=changes)})

    @property
    def failing(self) -> list[str]:
        """The names of the tests that failed."""
        failed = self.report.failed if self.report else ()
        return sorted(map(str, failed)) or list(self.tally.failed_tests)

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
            return bool(self.tally.passed or began or (self.report and self.report.passed))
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
    """`gates` are all that are enabled. `file` keeps their results between runs, and `memo` a change's in one."""

    workspace: Workspace
    base: str
    gates: Sequence[PlacedGate]
    file: Path | None = None
    memo: Memo = field(default_factory=Memo)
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
        alone = [placed for placed in missing if placed.target not in targets]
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

    def builds_before(self, placed: PlacedGate) -> list[PlacedGate]:
        """The gates whose output a test gate may need."""
        earlier = takewhile(lambda each: each != placed, self.gates)
        return [each for each in earlier if each.target == placed.target and each.gate.capability == BUILD]

    def note_refusal(self, placed: PlacedGate) -> bool:
        """Record that a change failed this gate, if the base fails it too, with no output. Says whether it does."""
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
        failing = sanitize.first_few(trial.failing, 5) or "what fails"
        if trial.tally.stopped_early:
            return f"Mend {failing}. The runner stops there, so until then every pull request is a draft."
        return f"Mend {failing}. Until then a change is judged by what newly fails."
    return f"Make it work on a new clone with no network, or set its env, setup, services or enabled in {entry}."
