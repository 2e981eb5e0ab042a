"""What a change's tests have to show, and the wording of the result."""

import shlex
from dataclasses import dataclass
from functools import cached_property

from touchstone.config.gates import PlacedGate
from touchstone.core.candidate import FailureKind, Proof
from touchstone.core.patches import false_proofs
from touchstone.core.sanitize import first_few
from touchstone.pipeline.verify.baseline import Baseline
from touchstone.pipeline.verify.proof import trees
from touchstone.pipeline.verify.proof.parts import PatchParts
from touchstone.system.secrets import safe_to_show

PROVES: dict[FailureKind, str] = {
    "assertion": "The failure was an assertion.",
    "error": "The failure was an error raised while a test ran, not an assertion.",
    "unclassified": "The failure is unclassified: the output does not tell whether it was an assertion.",
}
_PROVES_NOTHING: dict[FailureKind, str] = {
    "load": "the tests failed to load or used a name that is missing",
    "timeout": "the tests timed out",
    "outside-tests": "the gate failed, but not because a test did",
}
_REPLAY_CHARACTERS = 8_000


class Unproven(Exception):
    """Why a change's tests prove nothing, as a sentence that may be published."""


@dataclass(frozen=True)
class Claim:
    """That tests fail on the old source and pass on the new, `runs` times each.

    A change to tests alone has a `defect`, a patch whose result stands for the old source.
    """

    baseline: Baseline
    parts: PatchParts
    runs: int
    defect: bytes | None = None

    @property
    def when_red(self) -> str:
        return "with the deliberate defect" if self.defect else "without the fix"

    @property
    def when_green(self) -> str:
        return "without it" if self.defect else "with it"

    def red_tree(self, *, decoys: bool, additions: bool = False) -> str:
        if self.defect:
            return self.parts.mirror.tree_with_patch(self.parts.changes.tree, self.defect)
        return trees.with_old_source(self.parts, decoys=decoys, additions=additions)

    def green_tree(self, *, decoys: bool) -> str:
        return trees.with_decoys(self.parts) if decoys else self.parts.changes.tree

    @cached_property
    def names(self) -> set[str]:
        """New names that the tests use. One that fails under other names as it does without the fix proves nothing."""
        return false_proofs.names_in_tests(self.parts.tests, self.parts.behaviour)

    def renamed_tree(self) -> str:
        return trees.with_other_names(self.parts, self.names)

    def only_names(self) -> str:
        names = first_few(sorted(self.names), 3)
        return f"The tests check that a new name exists ({names}), which shows no change in behaviour."

    def proves_nothing(self, kind: FailureKind) -> str:
        return f"{self.when_red.capitalize()}, {_PROVES_NOTHING[kind]}, which proves nothing."

    def proven(self, placed: PlacedGate, kind: FailureKind, output: str, tests: tuple[str, ...] = ()) -> Proof:
        (base,) = self.baseline.trials([placed])
        if self.defect:
            start = "The existing tests miss a deliberate defect."
        elif not base.result.tests:
            start = "The base has no tests for this gate to run."
        elif base.passed:
            start = "The base passes its tests."
        else:
            start = "What already fails on the base is not held against the change."
        count, who = f"{self.runs} of {self.runs} runs", "The tests below" if tests else "The test gate"
        result = f"{who} failed in {count} {self.when_red}, and passed in {count} {self.when_green}."
        shown = self.unproven(placed, f"{start} {result} {PROVES[kind]}", output, kind)
        return shown.model_copy(update={"status": "proven", "tests": tests})

    def unproven(self, placed: PlacedGate, reason: str, output: str = "", kind: FailureKind | None = None) -> Proof:
        # A traceback quotes source, and so could quote the defect.
        shown = "" if self.defect else output
        return Proof(
            status="not_proven", reason=safe_to_show(reason), failure=kind, output=shown, replay=self._replay(placed)
        )

    def _replay(self, placed: PlacedGate) -> str:
        """Commands that repeat the proof in a checkout of the branch. They use `git apply`, which discards no edits."""
        source, tests = ([edit.path for edit in edits] for edits in (self.parts.source, self.parts.tests))
        # Python would take an edit of the same size, within the same second, for no edit.
        uncached = "PYTHONDONTWRITEBYTECODE=1 " if any(path.endswith(".py") for path in (*source, *tests)) else ""
        gate = uncached + shlex.join(placed.gate.argv)
        run = gate if placed.folder == "." else f"(cd {shlex.quote('./' + placed.folder)} && {gate})"
        fix = f"git --literal-pathspecs diff-tree -p --binary {self.baseline.base} HEAD -- {shlex.join(source)}"
        commands = "\n".join([run] if self.defect else [f"{fix} | git apply -R", run, f"{fix} | git apply", run])
        # Taking a mixed file out would take its tests too. Commands that were cut or altered could do something else.
        is_right = self.parts.mixed.isdisjoint(source) and len(commands) <= _REPLAY_CHARACTERS
        return commands if is_right and safe_to_show(commands) == commands else ""
