import json
import random

import pytest
from scipy import stats

from benchmarks import simulation
from touchstone.evaluation.comparison.schema import Comparison
from touchstone.evaluation.comparison.stage import compare_systems
from touchstone.evaluation.estimates.wilson import wilson
from touchstone.evaluation.plans.lock import Lock
from touchstone.evaluation.problems import Refused

KINDS = ("described", "unaided")


def attempts(system, resolved, sizes=None, kinds=KINDS, usd=0.5, replicate=0):
    """In each repository, the first so many tasks are resolved."""
    return [
        {
            "item_id": f"task-{task}/{kind}",
            "pack_id": system,
            "stratum": {"repository": f"repo-{repository}", "kind": kind},
            "outcome": {"resolved": task < count},
            "cost": {} if usd is None else {"usd": usd},
            "replicate": replicate,
        }
        for repository, count in enumerate(resolved)
        for task in range(sizes[repository] if sizes else 10)
        for kind in kinds
    ]


@pytest.fixture
def compared(tmp_path):
    def compare(*systems):
        (tmp_path / "items.jsonl").write_text("".join(json.dumps(row) + "\n" for rows in systems for row in rows))
        found = compare_systems(tmp_path)
        assert Comparison.model_validate_json(found.model_dump_json()) == found
        return found

    return compare


@pytest.mark.parametrize("sizes", [(10, 10, 10), (27, 2, 1), (30,)])
def test_resolving_everything_is_better_than_resolving_nothing(sizes, compared):
    none = [0] * len(sizes)
    found = compared(attempts("idle", none, sizes), attempts("replay", sizes, sizes), attempts("search", none, sizes))
    assert [(each.system, each.kind, each.verdict) for each in found.differences] == [
        (system, kind, verdict)
        for system, verdict in (("replay", "better"), ("search", "cannot_tell"))
        for kind in (None, *KINDS)
    ]
    better, same = found.differences[0], found.differences[3]
    assert (better.items, better.tasks, better.interval.point) == (60, 30, 1)
    assert 0.7 < better.interval.low < 0.9
    assert same.interval.low < -0.05 < 0.05 < same.interval.high
    assert same.tasks_needed is None
    assert better.clustered_by == ("repository" if len(sizes) > 1 else "task")
    assert ("speaks only for repo-0" in better.reason) == (len(sizes) == 1)
    assert "replay is better than idle: +100 points (95% CI +81 to +100)." in found.lines
    assert any(line.startswith("The sample cannot tell whether search is better or worse") for line in found.lines)


def test_the_lock_chooses_the_baseline_and_the_packs_whatever_the_order_of_rows(compared, tmp_path):
    images = {"zed": "builtin:repairs", "quiz": "quiz", "abe": "builtin:repairs", "late": "builtin:repairs"}
    packs = [{"id": name, "image": f"{image}@sha256:{'0' * 64}"} for name, image in images.items()]
    (tmp_path / "plan.lock.json").write_bytes(Lock(plan_name="p", access_tier="black_box", packs=packs).to_bytes())
    rows = attempts("abe", [1, 0, 1], usd=0.1) + attempts("quiz", [5]) + attempts("zed", [9, 10, 10])
    found = compared(rows)
    assert [system.name for system in found.systems] == ["zed", "abe", "late"]
    assert (found.baseline, found.differences[0].verdict) == ("zed", "worse")
    assert (found.differences[3].interval, found.systems[2].resolved) == (None, None)
    random.Random(1).shuffle(rows)
    assert compared(rows) == found


def test_a_gain_in_one_repository_of_three_is_not_claimed_for_others(compared):
    found = compared(attempts("old", [0, 3, 3]), attempts("new", [10, 4, 3])).differences[0]
    assert found.verdict == "cannot_tell"
    assert found.interval.low < 0 < found.tested_repositories.low
    assert "better over the repositories that were tested" in found.reason
    assert found.repositories_needed > 3
    assert f"about {found.tasks_needed} tasks" in found.reason


def test_the_sample_that_it_asks_for_would_settle_the_question(compared):
    found = compared(attempts("old", [3]), attempts("new", [5])).differences[0]
    assert found.verdict == "cannot_tell"
    size = found.tasks_needed
    assert 30 < size < 100
    larger = compared(attempts("old", [0.3 * size], [size]), attempts("new", [0.5 * size], [size]))
    assert larger.differences[0].verdict == "better"


def test_more_comparisons_need_more_evidence(compared):
    old, new = attempts("old", [0], [30]), attempts("new", [7], [30])
    assert compared(old, new).differences[0].verdict == "better"
    found = compared(old, new, *(attempts(f"other{n}", [0], [30]) for n in range(7))).differences[0]
    assert (found.verdict, found.comparisons) == ("cannot_tell", 8)
    assert found.interval.low > 0
    assert "among 8 comparisons" in found.reason


def test_no_verdict_comes_from_fewer_wins_than_the_sign_test_needs(compared):
    for size in range(1, 9):
        found = compared(attempts("old", [0], [size]), attempts("new", [size], [size])).differences[0]
        assert (found.verdict == "better") == (stats.binomtest(size, size).pvalue < 0.05)


def test_second_kinds_and_replicates_that_repeat_a_result_add_no_evidence(compared):
    once = compared(attempts("old", [2], kinds=KINDS[:1]), attempts("new", [6], kinds=KINDS[:1]))
    again = compared(attempts("old", [2]), *(attempts("new", [6], replicate=n) for n in range(3)))
    assert again.differences[0].interval.model_dump() == pytest.approx(once.differences[0].interval.model_dump())
    resolved = again.systems[1].resolved
    assert (resolved.k, resolved.n, resolved.tasks) == (36, 60, 10)
    assert (resolved.low, resolved.high) == pytest.approx(wilson(0.6, 10))


def test_only_items_that_both_ran_are_paired_and_replicates_are_averaged(compared):
    old = attempts("old", [0, 10])
    found = compared(old, attempts("new", [4], [4]), attempts("new", [0], [2], replicate=1)).differences[0]
    assert (found.tasks, found.repositories, found.interval.point) == (4, 1, 0.75)


def test_the_cost_of_failures_counts_and_an_unknown_price_is_not_taken_for_zero(compared):
    partly_priced = attempts("partly", [5])
    partly_priced[-1]["cost"] = {}
    found = compared(attempts("half", [5]), attempts("none", [0]), partly_priced, attempts("free", [5], usd=0))
    half, none, partly, free = found.systems
    assert (half.total_usd, half.cost_per_resolved.point) == (10, 1)
    # With one price for all, only the rate is uncertain.
    assert (0.5 / half.cost_per_resolved.high, 0.5 / half.cost_per_resolved.low) == pytest.approx(wilson(0.5, 10))
    assert (none.total_usd, none.cost_per_resolved, none.cost_unknown) == (10, None, "Nothing was resolved.")
    assert (partly.total_usd, partly.cost_per_resolved) == (None, None)
    assert "1 of 20 attempts" in partly.cost_unknown
    assert free.cost_per_resolved.point == 0


def test_trust_counts_only_the_attempts_that_were_ready_and_proven(compared):
    rows = attempts("one", [3], kinds=KINDS[:1])
    for row in rows[:4]:
        row["outcome"]["resolved_when_ready_and_proven"] = row["outcome"]["resolved"]
    found = compared(rows, attempts("two", [3]))
    right = found.systems[0].right_when_ready_and_proven
    assert (right.k, right.n, right.point) == (3, 4, 0.75)
    assert (right.low, right.high) == pytest.approx(wilson(0.75, 4))
    assert found.systems[1].right_when_ready_and_proven is None


def test_rows_that_cannot_be_compared_are_refused(compared):
    rows = attempts("one", [3])
    del rows[4]["stratum"]["repository"]
    for given, line in ((rows, 5), ([{"item_id": "a", "pack_id": "quiz", "outcome": {"ok": True}}], None)):
        with pytest.raises(Refused) as caught:
            compared(given)
        assert [(problem.code, problem.line) for problem in caught.value.problems] == [("comparison_error", line)]


@pytest.mark.parametrize(("sizes", "variation"), [([30], 0), ([10, 10, 10], 2.5), ([20, 7, 3], 2.5)])
def test_the_intervals_hold_the_truth_with_few_repositories(sizes, variation):
    shares = simulation.comparison_coverage(sizes, 0, variation, 500)
    assert all(0.93 <= shares[name] < 0.995 for name in ("difference", "rate", "cost")), shares
    assert shares["better"] < 0.04
