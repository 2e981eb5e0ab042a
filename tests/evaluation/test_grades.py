"""Score cards. `graded/` holds runs that touchstone-dqi graded, and the grades that it gave."""

import json
import shutil
from pathlib import Path

import pytest
import yaml

from touchstone.evaluation.bundles.verify import verify_bundle
from touchstone.evaluation.estimates.stage import estimate_run
from touchstone.evaluation.grades.default import default_card
from touchstone.evaluation.grades.expressions import BadFormula, Formula
from touchstone.evaluation.grades.run import grade_run
from touchstone.evaluation.problems import Refused

GRADED = Path(__file__).parent / "graded"
CARD, AUDIT = GRADED / "card.yaml", GRADED / "audit.yaml"
RATE = {"name": "ok", "pack_id": "a"}


@pytest.fixture
def run(tmp_path):
    return shutil.copytree(GRADED / "now", tmp_path / "run", ignore=shutil.ignore_patterns("MANIFEST.json"))


def without_prose(value):
    if isinstance(value, dict):
        prose = ("reason", "reference", "touchstone_version")
        return {key: without_prose(part) for key, part in value.items() if key not in prose}
    return [without_prose(part) for part in value] if isinstance(value, list) else value


def grade(run, metric, condition="greater_equal", threshold=0, prior=None, **card):
    rule = {"level": "A", "condition": condition, "threshold": threshold}
    indicator = {"id": "only", "metric": metric, "assessment": [rule]}
    file = run.with_name("card.yaml")
    file.write_text(yaml.safe_dump({"score_card_name": "c", "levels": ["A", "B"], "indicators": [indicator], **card}))
    return grade_run(run, file, prior=prior).scorecard.indicators[0]


def test_a_sealed_bundle_gets_the_other_tools_grades_and_is_not_written_to(touchstone, tmp_path):
    bundle = shutil.copytree(GRADED / "now", tmp_path / "bundle")
    arguments = "eval", "grade", bundle, "-s", CARD, "-a", AUDIT, "-p", GRADED / "before"
    assert touchstone(*arguments, "--json", expect=1).json()["problems"][0]["code"] == "bundle_sealed"

    graded = touchstone(*arguments, "-o", tmp_path / "out", "--json", expect=0)
    expected = json.loads((GRADED / "expected.json").read_text())
    assert without_prose(json.loads((tmp_path / "out/scorecard.json").read_text())) == without_prose(expected)
    assert (tmp_path / "out/audit.yaml").read_bytes() == AUDIT.read_bytes()
    verdicts = [indicator["verdict"] for indicator in expected["indicators"]]
    assert graded.stderr == ""
    assert graded.json()["result"] == {
        "path": str(tmp_path / "out/scorecard.json"),
        "estimates": str(bundle / "estimates.json"),
        "indicators": len(verdicts),
        "access_tier": "black_box",
        "verdicts": {verdict: verdicts.count(verdict) for verdict in ("graded", "indeterminate", "ungraded")},
    }
    first = graded.json()["problems"][0]
    assert [first[key] for key in ("code", "severity", "subject", "line")] == [
        "indeterminate",
        "warning",
        "straddled",
        6,
    ]

    text = touchstone(*arguments, "-o", tmp_path / "out", expect=0).stdout
    assert "straddled: inconclusive, A or C\n" in text
    assert "licence: B, held down from A by the access tier ceiling\n" in text
    assert "unpaired, as only one of the runs has 1 of the items" in text
    assert verify_bundle(bundle).problems == []


@pytest.mark.parametrize(
    ("condition", "verdicts"),
    [
        ("greater_equal", "ggu"),
        ("greater_than", "guu"),
        ("less_equal", "ugg"),
        ("less_than", "uug"),
        ("equal_to", "ugu"),
        ("greater_equal_ci_lower", "gii"),
        ("less_equal_ci_upper", "iig"),
        ("threshold_crossed_by_interval", "ggg"),
    ],
)
def test_a_threshold_exactly_on_the_lower_bound_the_figure_and_the_upper_bound(run, condition, verdicts):
    figure = grade(run, RATE).measured[0]
    thresholds = figure.low, figure.value, figure.high
    assert "".join(grade(run, RATE, condition, threshold).verdict[0] for threshold in thresholds) == verdicts


def test_every_fault_of_a_card_and_its_responses_is_reported_at_once(run, tmp_path):
    (card := tmp_path / "card.yaml").write_text(
        """\
score_card_name: c
levels: [A, B, A]
summary_only_ceiling: Z
indicators:
  - id: typo
    metric: {name: ok, pakc_id: a}
    assessment: [{level: Y, condition: above, threshold: .nan}]
  - id: absent
    metric: {name: okay, pack_id: a}
    assessment: [{level: A, condition: greater_equal, threshold: 0}]
  - id: absent
    metric: {name: ok, pack_id: a}
  - id: formula
    metric:
      expression: x + 1
      values: {y: {name: ok, pack_id: a}}
    assessment: [{level: A, condition: less_equal_ci_upper, threshold: 0}]
  - id: asked
    metric: {source: audit, question: q}
"""
    )
    (audit := tmp_path / "audit.yaml").write_text(
        """\
audit_name: n
assessor: a
assessed_utc: 2026-12-01
responses:
  asked: {level: X, evidence: e}
  typo: {level: A, evidence: e}
  other: {level: A, evidence: e}
"""
    )
    with pytest.raises(Refused) as caught:
        grade_run(run, card, audit=audit)
    assert [(Path(each.path).stem, each.line, each.column, each.code) for each in caught.value.problems] == [
        ("card", 2, 16, "score_card_error"),
        ("card", 3, 1, "score_card_error"),
        ("card", 6, 24, "score_card_error"),
        ("card", 7, 29, "score_card_error"),
        ("card", 7, 47, "score_card_error"),
        ("card", 7, 19, "score_card_error"),
        ("card", 9, 5, "metric_not_found"),
        ("card", 11, 5, "score_card_error"),
        ("card", 11, 5, "score_card_error"),
        ("card", 15, 7, "expression_name_undeclared"),
        ("card", 16, 16, "expression_value_unused"),
        ("card", 17, 29, "interval_condition_without_interval"),
        ("audit", 3, 1, "score_card_error"),
        ("audit", 5, 11, "score_card_error"),
        ("audit", 6, 3, "audit_indicator_computed"),
        ("audit", 7, 3, "audit_indicator_undeclared"),
    ]
    assert 'did you mean "pack_id"' in str(caught.value)
    assert "put it in quotes" in str(caught.value)
    assert not (run / "scorecard.json").exists()
    assert not (run / "audit.yaml").exists()


@pytest.mark.parametrize(
    ("metric", "code", "advice"),
    [
        ({"name": "ok"}, "metric_not_found", "set `pack_id`"),
        ({"name": "ok", "pack_id": "c"}, "metric_not_found", "its packs: a, b"),
        (RATE | {"stratum": {"lang": "q"}}, "metric_not_found", "lang=x, lang=y"),
        (RATE | {"source": "worst_stratum"}, "metric_not_found", "lower `min_n`"),
        (RATE | {"source": "worst_stratum", "keys": ["size"]}, "metric_not_found", "it has [lang]"),
        (RATE | {"source": "worst_stratum", "name": "s", "min_n": 1}, "estimate_error", "is a score"),
        (RATE | {"source": "paired_difference", "bundle": "prior"}, "score_card_error", "remove the key"),
        ({"expression": "1 / (x - x)", "values": {"x": RATE}}, "score_card_error", "divides by zero"),
    ],
)
def test_a_figure_that_cannot_be_had_is_an_error_with_advice(run, metric, code, advice):
    with pytest.raises(Refused) as caught:
        grade(run, metric)
    assert (caught.value.code, advice in str(caught.value)) == (code, True)


def test_of_equally_weak_strata_the_first_by_name_is_taken_whatever_the_order_of_the_keys(run):
    cells = [("x", "late", False), ("y", "early", False), ("x", "early", True)]
    rows = [
        {"item_id": lang + day, "pack_id": "b", "stratum": {"lang": lang, "day": day}, "outcome": {"ok": ok}}
        for lang, day, ok in cells
    ]
    (run / "items.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    estimate_run(run, by=["lang", "day"])
    worst = {"source": "worst_stratum", "name": "ok", "pack_id": "b", "keys": ["lang", "day"], "min_n": 1}
    assert grade(run, worst).measured[0].stratum == {"day": "early", "lang": "y"}


def test_an_access_tier_that_the_card_does_not_know_is_not_left_uncapped(run):
    with pytest.raises(Refused, match="access tier is 'black_box'"):
        grade(run, RATE, tier_ceilings={"white_box": "A"})


def test_movement_needs_another_run_and_is_paired_only_under_one_plan(run, tmp_path):
    change = RATE | {"source": "paired_difference"}
    assert grade(run, change).verdict == grade(run, RATE | {"bundle": "prior"}).verdict == "ungraded"
    (tmp_path / "link").symlink_to(run)
    with pytest.raises(Refused) as caught:
        grade(run, change, prior=tmp_path / "link")
    assert caught.value.code == "prior_is_this_bundle"
    assert grade(run, change, prior=GRADED / "before").measured[0].difference.comparison == "paired"
    (run / "PLAN.sha256").write_text("0" * 64)
    assert grade(run, change, prior=GRADED / "before").measured[0].difference.comparison == "unpaired"


def test_estimates_beside_the_output_are_the_ones_graded_and_a_changed_bundle_is_named(tmp_path):
    bundle = shutil.copytree(GRADED / "now", tmp_path / "bundle")
    estimate_run(bundle, by=["lang"], resamples=50, out=tmp_path / "out")
    (bundle / "estimates.json").write_text("changed")
    graded = grade_run(bundle, CARD, out=tmp_path / "out")
    assert graded.estimates == tmp_path / "out/estimates.json"
    assert graded.warnings[0].code == "bundle_not_verified"


def test_a_card_saved_on_windows_gives_the_same_grades(run, tmp_path):
    (card := tmp_path / "card.yaml").write_bytes(b"\xef\xbb\xbf" + CARD.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    assert grade_run(run, card).scorecard == grade_run(run, CARD).scorecard


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("-a + 6 / 4 * 2", 1),
        ("max(a, 1, 3) - min(a, 0) + avg(a, 4) + round(2.5)", 8),
        ("(1 < a <= 2) + (3 < a < 9) + (a != 2 or not a) + (a and 7)", 2),
        ("1 / (a - 2) if a > 2 else 5\n", 5),
    ],
)
def test_an_expression_is_arithmetic(text, value):
    assert Formula.parse(text).evaluate({"a": 2}) == value


@pytest.mark.parametrize(
    "text",
    [
        *("__import__('os').getcwd()", "a.real", "a[0]", "9 ** 9 ** 9", "'a' * 9", "(lambda: 1)()", "[a for a in a]"),
        *("a + True", "abs(a, a)", "abs(*a)", "round(a, ndigits=1)", "(a := 1)", "a is a", "a +", "a\0"),
        *("1e308 * 10", "9" * 400, "round(a, 1e999)", "(" * 900 + ")" * 900, "-" * 1900 + "a", "a+" * 5000 + "a"),
    ],
    ids=lambda text: ascii(text[:20]),
)
def test_an_expression_can_do_nothing_else(text):
    with pytest.raises(BadFormula):
        Formula.parse(text).evaluate({"a": 2})


def test_the_default_card_leaves_trust_ungraded_for_a_system_that_never_claimed_it(tmp_path):
    good, idle, unrun = (f"a_system_with_a_long_name_{name}" for name in ("good", "idle", "unrun"))
    outcomes = {good: {"resolved": True, "resolved_when_ready_and_proven": True}, idle: {"resolved": False}}
    rows = [{"item_id": str(n), "pack_id": pack, "outcome": outcomes[pack]} for pack in outcomes for n in range(40)]
    rows = [{**row, "stratum": {"kind": "described"}} for row in rows]
    rows.append({"item_id": "u", "pack_id": good, "outcome": {"resolved": False}, "stratum": {"kind": "unaided"}})
    (tmp_path / "items.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    packs = [{"id": pack, "image": f"builtin:repairs@sha256:{'0' * 64}"} for pack in (good, idle, unrun)]
    (tmp_path / "plan.lock.json").write_text(json.dumps({"plan_name": "p", "access_tier": "black_box", "packs": packs}))
    (tmp_path / "card.yaml").write_text(default_card([good, idle, unrun], ["described", "unaided"]))
    estimate_run(tmp_path, by=["kind"])
    grades = grade_run(tmp_path, tmp_path / "card.yaml").scorecard.indicators
    assert [each.level or each.verdict for each in grades[:3]] == ["A", "A", "ungraded"]
    assert [each.level or each.verdict for each in grades[4:]] == ["ungraded", "D", *["ungraded"] * 6]
    assert grades[2].reason == "there are no results for resolved_when_ready_and_proven"
