import json
import os
import shutil
from xml.etree import ElementTree

import pytest
from pypdf import PdfReader

from tests.evaluation.report.made_runs import DIGEST, answers, write_comparison, write_run
from touchstone.evaluation.bundles.seal import seal
from touchstone.evaluation.bundles.verify import verify_bundle
from touchstone.evaluation.comparison.schema import Comparison
from touchstone.evaluation.grades.run import grade_run
from touchstone.evaluation.problems import Refused
from touchstone.evaluation.report.chart import chart_svg
from touchstone.evaluation.report.contents import Contents
from touchstone.evaluation.report.practices import assess
from touchstone.evaluation.report.write import write_report

CARD = """\
score_card_name: Release
levels: [ship, hold]
tier_ceilings: {black_box: ship}
indicators:
  - id: accuracy
    name: Right answers
    metric: {name: correct, pack_id: support}
    assessment:
      - {level: ship, condition: greater_equal_ci_lower, threshold: 0.5}
      - {level: hold, condition: greater_equal, threshold: 0}
"""


@pytest.fixture(scope="module")
def sealed(tmp_path_factory):
    folder = write_run(tmp_path_factory.mktemp("report") / "run.1", answers(), by=["language"])
    (card := folder.with_name("card.yaml")).write_text(CARD)
    grade_run(folder, card)
    seal(folder)
    return folder


@pytest.fixture
def bundle(sealed, tmp_path):
    return shutil.copytree(sealed, tmp_path / "run.1")


def pages(path):
    return [" ".join(page.extract_text().split()) for page in PdfReader(path).pages]


def edit(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def test_a_report_answers_on_its_first_page_and_has_the_same_bytes_anywhere(touchstone, bundle, tmp_path):
    said = touchstone("eval", "report", ".", cwd=bundle, env={"TZ": "Asia/Tokyo", "PYTHONHASHSEED": "1"}, expect=0)
    moved = shutil.copytree(bundle, tmp_path / "elsewhere" / "another name")
    out = tmp_path / "new" / "again.pdf"
    env = {"TZ": "America/Lima", "PYTHONHASHSEED": "2"}
    envelope = touchstone("eval", "report", moved, "-c", "nist-ai-800-2", "-o", out, "--json", env=env, expect=0).json()

    assert out.read_bytes() == (tmp_path / "run.1.pdf").read_bytes()
    assert verify_bundle(bundle).ok
    assert "10 practices, 9 met, 0 not met" in said.stdout
    assert "The bundle is verified." in said.stdout
    assert (envelope["command"], envelope["ok"], envelope["problems"]) == ("report", True, [])
    assert envelope["result"] == {
        "path": str(out),
        "profile": "nist-ai-800-2",
        "met": 9,
        "not_met": 0,
        "verified": True,
    }
    first, *rest = pages(out)
    for figure in json.loads((bundle / "estimates.json").read_text())["estimates"]:
        shape = "{:.4g}" if figure["k"] is None else "{:.1%}"
        assert f"{shape} {shape} to {shape}".format(figure["point"], figure["low"], figure["high"]) in first
    for phrase in ("Verified", "“helper” was tested", "The grade is “ship”", "$2.40 and 36,000 tokens", "15 minutes"):
        assert phrase in first
    assert "claims no conformance" in first
    assert json.loads((bundle / "MANIFEST.json").read_text())["sha256"] in " ".join(rest)
    assert "engine command, model model-1" in " ".join(rest)
    assert "made-up-key" not in " ".join(rest)


def test_an_empty_folder_misses_eight_practices_and_bad_arguments_are_refused(touchstone, tmp_path):
    (empty := tmp_path / "empty").mkdir()

    envelope = touchstone("eval", "report", empty, "--json", expect=0).json()

    assert {(each["code"], each["severity"]) for each in envelope["problems"]} == {("practice_not_met", "warning")}
    assert [each["subject"] for each in envelope["problems"]] == [
        *("3.1.3", "3.1.4", "3.2.2", "3.2.3", "3.2.5"),
        *("estimand_named", "assumption_checks", "constructs_separated"),
    ]
    assert envelope["result"]["verified"] is None
    assert "Not verified" in pages(tmp_path / "empty.pdf")[0]
    unknown = touchstone("eval", "report", empty, "-c", "other", "--json", expect=1).json()
    assert [each["code"] for each in unknown["problems"]] == ["bundle_error"]
    touchstone("eval", "report", tmp_path / "absent", expect=2)


def test_a_changed_figure_is_shown_as_stored_under_a_warning(bundle, tmp_path):
    edit(bundle / "estimates.json", lambda stored: stored["estimates"][0].update(point=0.9996, low=0.123))

    report = write_report(bundle)

    first, second, *_ = pages(report.path)
    assert report.verified is False
    assert "FAILED verification: its files" in first
    assert "Verified" not in first
    assert ">99.9% 12.3% to" in first
    assert "estimates.json was changed after sealing" in second
    moved = shutil.copytree(bundle, tmp_path / "moved")
    assert write_report(moved).path.read_bytes() == report.path.read_bytes()


def test_nothing_is_written_inside_a_bundle_or_over_what_is_not_a_file(bundle, tmp_path):
    (tmp_path / "door").symlink_to(bundle)
    (tmp_path / "link.pdf").symlink_to(bundle / "estimates.json")
    os.mkfifo(tmp_path / "pipe")
    shutil.copytree(bundle, tmp_path / "other")
    refusals = {
        "run.1/new/report.pdf": "bundle_error",
        "door/report.pdf": "bundle_error",
        "link.pdf": "bundle_error",
        "other/report.pdf": "bundle_sealed",
        "pipe": "os_error",
        "other": "os_error",
    }
    for out, code in refusals.items():
        with pytest.raises(Refused) as refusal:
            write_report(bundle, tmp_path / out)
        assert refusal.value.code == code

    (tmp_path / "run.1.pdf").symlink_to(bundle / "items.jsonl")
    assert not write_report(bundle).path.is_symlink()
    assert verify_bundle(bundle).ok
    assert not (bundle / "new").exists()


def change_since(comparison):
    difference = {"comparison": comparison, "reason": "other items", "estimator": "e", "reference": "r"}
    return lambda card: card["indicators"][0]["measured"][0].update(difference=difference)


@pytest.mark.parametrize(
    ("file", "change", "practice", "status"),
    [
        ("estimates.json", lambda it: it["estimates"][0].update(estimator=""), "uncertainty_reported", "not met"),
        ("estimates.json", lambda it: it["estimates"][0].update(reference=""), "estimand_named", "not met"),
        ("estimates.json", lambda it: it.update(replicate_variance=[]), "variation_decomposed", "not met"),
        ("estimates.json", lambda it: it.update(uncertainty=[]), "variation_decomposed", "not met"),
        ("estimates.json", lambda it: it.update(assumptions=[]), "assumption_checks", "not met"),
        ("estimates.json", lambda it: it.update(pooled=True), "constructs_separated", "not met"),
        ("environment.json", lambda it: it["cost"]["packs"][0].update(items_costed=119), "costs_recorded", "not met"),
        ("environment.json", lambda it: it["cost"]["packs"][0].update(items=0), "costs_recorded", "not met"),
        ("plan.lock.json", lambda it: it["packs"][0].update(image=f"local@{DIGEST}"), "code_and_image", "not met"),
        ("scorecard.json", lambda it: it.update(prior_plan_sha256="c" * 64), "paired_difference", "not met"),
        ("scorecard.json", change_since("unpaired"), "paired_difference", "not met"),
        ("scorecard.json", change_since("paired"), "paired_difference", "met"),
    ],
)
def test_each_practice_follows_its_own_record(bundle, file, change, practice, status):
    before = {each.id: each.status for each in assess(Contents.read(bundle))}
    edit(bundle / file, change)

    after = {each.id: each.status for each in assess(Contents.read(bundle))}

    assert dict(after.items() - before.items()) == {practice: status}


def test_names_stay_text_in_any_script_and_hundreds_of_groups_fit(tmp_path):
    markup = '<img src="absent.png"/>'
    names = [
        "Русский",
        "Ελληνικά",
        "Łódź",
        "한국어",
        "עברית",
        "<b>&amp;",
        "\x1b[31mred\x00",
        "W" * 9000,
        "\ufdfa" * 900,
    ]
    rows = answers([*names, *(f"group-{number}" for number in range(240))], items=250, replicates=1)
    folder = write_run(tmp_path / "run", rows, name=markup + "long" * 5000, by=["language"])
    edit(
        folder / "estimates.json",
        lambda stored: stored["assumptions"][0].update(finding=markup, statement="\ufdfa" * 9000),
    )

    path = write_report(folder).path

    first, *rest = pages(path)
    assert first.startswith("Not sealed")
    assert '<img src="' in first
    assert "What it cost" in first
    shown = " ".join(rest)
    for name in ("Русский", "Ελληνικά", "Łódź", "[HanGugEo]", "<b>&amp;", "red", "group-239"):
        assert f"language: {name} " in shown
    assert markup in shown
    # A glyph that the font lacks reads back as NUL.
    assert not {"\0", "■", "ע"} & set(shown)
    assert not any(page.images or page.annotations for page in PdfReader(path).pages)


def test_a_comparison_leads_the_first_page(tmp_path):
    systems = {"usual": (0.5, 0.4), "strong": (2, 1.3), "twin": (0.5, None), "idle": (0, 0)}
    folder = write_comparison(tmp_path / "run", systems, tasks=30)
    usual = json.loads((folder / "comparison.json").read_text())["systems"][0]
    right, cost = usual["right_when_ready_and_proven"], usual["cost_per_resolved"]

    first = pages(write_report(folder).path)[0]

    lead = first[: first.index("What was tested")]
    assert "“strong” resolves more tasks than the baseline, “usual”. “idle” resolves fewer" in lead
    assert "cannot tell whether “twin” is better or worse" in lead
    assert f"really right {right['k']} of {right['n']} times for “usual”" in lead
    assert f"${cost['point']:.2f} ${cost['low']:.2f} to ${cost['high']:.2f}" in first
    for phrase in ("price not known", "nothing resolved", "never claimed", "usual (baseline)", "No cost figure"):
        assert phrase in first


def comparison_of(costs, names=None):
    names = names or [f"system_{number}" for number in range(len(costs))]
    systems = [
        {
            "name": name,
            "resolved": {"point": 0.5, "low": 0.3, "high": 0.7, "k": 5, "n": 10, "tasks": 10},
            "right_when_ready_and_proven": None,
            "total_usd": cost,
            "cost_per_resolved": None if cost is None else {"point": cost, "low": cost / 2, "high": cost * 9},
            "cost_unknown": None,
        }
        for name, cost in zip(names, costs, strict=True)
    ]
    return Comparison(baseline=names[0], repositories=["acme/app"], systems=systems, differences=[], lines=[])


def drawn(comparison, tag):
    return ElementTree.fromstring(chart_svg(comparison)).findall(f".//{{*}}{tag}")


@pytest.mark.parametrize(
    "costs", [[1.5], [None], [0, 0], [1] * 8, [None] * 8, [0, None, 3], [0.002, 40], [1e-300, 1e300]]
)
def test_every_system_in_the_chart_has_a_label_that_covers_no_other(costs):
    comparison = comparison_of(costs)

    labels = [text.text.split()[0] for text in drawn(comparison, "text") if "system_" in text.text]
    boxes = [
        [float(rect.get(key)) for key in ("x", "y", "width", "height")]
        for rect in drawn(comparison, "rect")
        if float(rect.get("height")) < 20
    ]

    assert labels == [system.name for system in comparison.systems]
    assert len(boxes) == len(drawn(comparison, "circle")) == len(costs)
    for index, (x, y, width, height) in enumerate(boxes):
        assert 0 <= x <= 500 - width
        assert 0 <= y <= 280 - height
        assert not any(x < a + w and a < x + width and y < b + h and b < y + height for a, b, w, h in boxes[:index])


def test_the_chart_puts_a_point_at_its_cost_and_keeps_names_as_text():
    comparison = comparison_of([1, 2, None], ["<script>&\x01\uffff", "模型", "unknown"])

    texts = {text.text.strip(): float(text.get("x")) for text in drawn(comparison, "text")}
    cheap, dear, unknown = (float(circle.get("cx")) for circle in drawn(comparison, "circle"))

    assert {"<script>& (baseline)", "模型"} <= texts.keys()
    assert (cheap, dear) == pytest.approx(((texts["$0"] + texts["$2"]) / 2, texts["$2"]), abs=5)
    assert texts["$6"] < texts["No cost figure"] < unknown
