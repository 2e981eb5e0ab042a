"""Proves a change with a runner that gives no report: the whole gate must fail without the fix and pass with it."""

from collections.abc import Iterator

from touchstone.config.gates import PlacedGate
from touchstone.core.candidate import FailureKind, GateResult, Proof
from touchstone.pipeline.verify.failures import classify
from touchstone.pipeline.verify.judging import Judge
from touchstone.pipeline.verify.proof.claim import PROVES, Claim
from touchstone.pipeline.verify.shown import shown_output

_NOTHING_NEW = ("passed", "already-failing", "set-aside")


def prove(claim: Claim, placed: PlacedGate, on_patch: GateResult) -> Proof:
    baseline, work = claim.baseline, claim.baseline.workspace.sandbox.work
    (base,) = baseline.trials([placed])
    if on_patch.outcome == "not-judged" or not (base.passed or base.is_comparable or not base.result.tests):
        return claim.unproven(
            placed, "The existing tests already do not pass on the base, and their output is unclear."
        )

    def on(tree: str) -> GateResult:
        return Judge(baseline, tree).after_builds(placed).result

    # A linter in the same script could fail on decoys, and its failure could not be told from a test's.
    trees = {True: claim.red_tree(decoys=False), False: claim.green_tree(decoys=False)}
    failures: list[tuple[FailureKind, str]] = []
    for number, red in enumerate(_red_and_green(claim.runs), start=1):
        result = on(trees[red])
        passed, output = result.outcome in _NOTHING_NEW, shown_output(result.output, work)
        if result.outcome == "not-judged":
            reason = "Other tests already fail, and the output does not show that all the rest were run."
            return claim.unproven(placed, reason, output)
        if passed == red:
            return claim.unproven(placed, _why_unexpected(claim, number, red, result), "" if passed else output)
        if red:
            kind = _kind_of(result, base.result.output) if result.argv == on_patch.argv else "load"
            if kind not in PROVES:
                return claim.unproven(placed, claim.proves_nothing(kind), output, kind)
            failures.append((kind, output))
    renamed = on(claim.renamed_tree()) if claim.names else on_patch
    if renamed.outcome not in _NOTHING_NEW and _kind_of(renamed, base.result.output) == failures[0][0]:
        return claim.unproven(placed, claim.only_names())
    return claim.proven(placed, *failures[0])


def _red_and_green(runs: int) -> Iterator[bool]:
    """Whether each run is without the fix. Plain alternation would be fooled by a test that fails every other time."""
    for pair in range(runs):
        yield from (False, True) if pair % 2 else (True, False) if pair else (True,)


def _why_unexpected(claim: Claim, number: int, red: bool, result: GateResult) -> str:
    if number == 1 and result.outcome == "already-failing":
        return f"No test fails {claim.when_red}, apart from those that already do."
    if number == 1:
        return f"The tests pass even {claim.when_red}."
    if red:
        return f"The tests are flaky: {claim.when_red} they failed at first, and passed in run {number}."
    return f"The tests are flaky: on the whole change they passed at first, and did not in run {number}."


def _kind_of(result: GateResult, passing_output: str) -> FailureKind:
    if result.outcome == "command-failed":
        return classify(result.output, passing_output)
    return "timeout" if result.outcome == "timeout" else "outside-tests"
