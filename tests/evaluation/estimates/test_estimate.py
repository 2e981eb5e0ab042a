import json
import math
import random
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from benchmarks import agreement, simulation
from touchstone.evaluation.estimates import stage, table
from touchstone.evaluation.estimates.bootstrap import bca, resample_means
from touchstone.evaluation.estimates.stage import estimate_run
from touchstone.evaluation.estimates.wilson import wilson
from touchstone.evaluation.problems import Refused

CASES = sorted(Path(__file__).with_name("peer").glob("*.json"))
GOOD = b'{"item_id": "a", "outcome": {"ok": true}, "score": {"s": 0.5}}\n'


def write_rows(folder, rows):
    folder.mkdir(exist_ok=True)
    (folder / "items.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return folder


def refusal(folder, **options):
    with pytest.raises(Refused) as caught:
        estimate_run(folder, **options)
    assert not (folder / "estimates.json").exists()
    return caught.value.problems


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_the_same_rows_give_what_the_other_tool_gave(path, tmp_path):
    case = json.loads(path.read_text())
    for name, text in case["files"].items():
        (tmp_path / name).write_text(text)
    assert list(agreement.differences(agreement.ask_touchstone(tmp_path, case["options"]), case["estimates"])) == []


def test_the_command_prints_writes_and_leaves_a_sealed_bundle_alone(touchstone, tmp_path):
    rows = [
        {
            "item_id": f"q{n}",
            "pack_id": pack,
            "stratum": {"topic": "maths\nok [fake]: 100%"} if n % 2 else {},
            "outcome": {"ok": n < 7},
            "score": {"bytes": 1_000_000 + n},
        }
        for pack in ("one", "two")
        for n in range(20)
    ]
    run = write_rows(tmp_path / "run", rows)
    said = touchstone("eval", "estimate", run, "-b", "topic", "--seed", "3", expect=0)
    assert "  ok [one]: 35.0% (95% CI 18.1% to 56.7%, n=20)\n" in said.stdout
    assert "  ok [one, topic=(unset)]: 40.0%" in said.stdout
    assert "  bytes [one]: 1000009.5 (95% CI 100000" in said.stdout
    assert "\nok [fake]" not in said.stdout
    assert "mix the rows of one, two" in said.stderr
    written = (run / "estimates.json").read_bytes()

    assert "items.jsonl" in touchstone("eval", "estimate", run / "items.jsonl", expect=2).stderr

    (run / "MANIFEST.json").write_text("{}")
    for out in ([], ["--out", run / "inside"]):
        refused = touchstone("eval", "estimate", run, *out, "--json", expect=1).json()
        assert [problem["code"] for problem in refused["problems"]] == ["bundle_sealed"]
    again = touchstone("eval", "estimate", run, "-b", "topic", "--seed=3", "-o", tmp_path / "out", "--json", expect=0)
    path = tmp_path / "out/estimates.json"
    assert again.json()["result"] == {"path": str(path), "estimates": 18, "items": 40, "packs": ["one", "two"]}
    assert [(each["code"], each["severity"]) for each in again.json()["problems"]] == [("packs_pooled", "warning")]
    assert (again.stderr, path.read_bytes()) == ("", written)
    assert sorted(path.name for path in run.iterdir()) == ["MANIFEST.json", "estimates.json", "items.jsonl"]


def test_the_order_of_rows_and_the_way_the_file_was_saved_change_nothing(tmp_path):
    chance = random.Random(1)
    rows = [
        {
            "item_id": f"é{n}",
            "replicate": again,
            "outcome": {"ok": chance.random() < 0.5},
            "score": {"s": n / 7 + again},
        }
        for n in range(30)
        for again in range(3)
    ]
    clean = estimate_run(write_rows(tmp_path, rows)).path.read_bytes()
    chance.shuffle(rows)
    saved = "\r\n".join(json.dumps(row, ensure_ascii=False) for row in rows) + "\r\n \r\n"
    (tmp_path / "items.jsonl").write_bytes(saved.encode("utf-8-sig"))
    assert estimate_run(tmp_path).path.read_bytes() == clean


@pytest.mark.parametrize(
    ("content", "code", "line", "words"),
    [
        (b"\n\n", "estimate_error", None, "has no rows"),
        (GOOD + b"\n" + GOOD[:30], "estimate_error", 3, "is not JSON"),
        (GOOD.replace(b"\n", b"\r") * 2, "estimate_error", 1, "carriage return"),
        (GOOD + GOOD.replace(b"outcome", b"outcomes"), "estimate_error", 2, 'did you mean "outcome"'),
        (GOOD.replace(b"0.5", b"NaN"), "estimate_error", 1, "score.s: should be a finite number"),
        (GOOD.replace(b"0.5", b"1e300"), "estimate_error", 1, "larger unit"),
        (GOOD.replace(b"true", b"0.5"), "estimate_error", 1, "outcome.ok"),
        (GOOD + b'{"item_id": "\xe9"}', "not_utf8", 2, "save it as UTF-8"),
        (GOOD.decode().encode("utf-16"), "not_utf8", 1, "UTF-16"),
        (GOOD + b"x" * 2**21, "estimate_error", 2, "over 1 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_row_is_named_by_file_and_line(content, code, line, words, tmp_path):
    (tmp_path / "items.jsonl").write_bytes(content)
    (problem,) = refusal(tmp_path)
    assert (problem.code, problem.path, problem.line) == (code, str(tmp_path / "items.jsonl"), line)
    assert words in problem.message


def test_several_bad_rows_are_named_at_once_but_not_thousands(tmp_path):
    (tmp_path / "items.jsonl").write_bytes((GOOD + b"{}\n") * 1000)
    assert [problem.line for problem in refusal(tmp_path)] == list(range(2, 41, 2))


def test_a_calibration_that_the_rows_cannot_give_is_refused(tmp_path):
    (tmp_path / "items.jsonl").write_bytes(GOOD)
    assert "choose from ok" in refusal(tmp_path, calibrate=["right"])[0].message
    assert "and a confidence" in refusal(tmp_path, calibrate=["ok"])[0].message


def test_rows_behind_a_link_are_not_read(tmp_path):
    (tmp_path / "elsewhere").write_bytes(GOOD)
    (tmp_path / "items.jsonl").symlink_to("elsewhere")
    assert refusal(tmp_path)[0].code == "symlink"


def test_input_past_a_limit_is_refused(tmp_path):
    write_rows(tmp_path, ({"item_id": "a", "outcome": {f"ok{n}": True}} for n in range(2000)))
    assert refusal(tmp_path)[0].line == table.MAX_METRICS + 1
    wide = {f"ok{n}": True for n in range(100)}
    cells = stage.MAX_ESTIMATES // len(wide)
    write_rows(tmp_path, ({"item_id": f"{n}", "stratum": {"id": f"{n}"}, "outcome": wide} for n in range(cells)))
    assert "give --by fewer keys" in refusal(tmp_path, by=["id"])[0].message


def test_a_score_does_not_borrow_the_variance_of_an_outcome_with_its_name(tmp_path):
    rows = [
        {"item_id": f"{n}", "replicate": again, "outcome": {"x": n > again}, "score": {"x": 100 * n}}
        for n in range(5)
        for again in range(2)
    ]
    budgets = estimate_run(write_rows(tmp_path, rows)).estimates.uncertainty
    assert [budget.components[0].source for budget in budgets] == ["completion_sampling", "sampling"]


@pytest.mark.parametrize(("size", "resamples"), [(7, 6000), (40_000, 2)])
def test_resamples_are_those_of_a_plain_loop_to_the_last_bit(size, resamples):
    chance = random.Random(size)
    values, stream = [chance.randrange(11) / 10 for _ in range(size)], random.Random(9)
    means = [math.fsum(values[int(stream.random() * size)] for _ in values) / size for _ in range(resamples)]
    assert resample_means(np.array(values), 9, resamples).tolist() == means


def test_the_intervals_agree_with_scipy():
    assert wilson(7 / 20, 20) == pytest.approx(stats.binomtest(7, 20).proportion_ci(method="wilson"), abs=1e-5)
    values = np.random.default_rng(1).lognormal(size=40)
    theirs = stats.bootstrap((values,), np.mean, n_resamples=50_000, rng=1).confidence_interval
    assert bca(values, 0, 50_000)[1:] == pytest.approx(theirs, rel=0.01)


def test_the_intervals_hold_the_truth_about_95_times_in_100():
    assert 0.93 < simulation.wilson_coverage(0.7, 100, 1, 1000) < 0.97
    assert 0.93 < simulation.wilson_coverage(0.7, 100, 10, 1000) < 0.97
    assert 0.92 < simulation.bca_coverage("exponential", 100, 800, resamples=1000) < 0.97
