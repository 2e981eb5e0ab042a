import html
import json
import re

from tests.dashboard.test_command import reading
from tests.docs.pages import ROOT
from tests.support.git import git
from touchstone.core.sanitize import prose
from touchstone.demo.summary import describe_pull_request


def test_the_demo_proves_a_real_fix_spreads_it_and_catches_the_dishonest_ones(touchstone, tmp_path):
    folder = tmp_path / "my demo"

    shown = touchstone("demo", "--path", folder, expect=0).stdout

    findings = [
        touchstone("--config", folder / name / "touchstone.toml", "status", "--json").json()["findings"][0]
        for name in ("invoices", "refunds", "shipping", "payroll", "reports")
    ]
    assert [(finding["state"], finding["faulty"]) for finding in findings] == [
        ("merged", False),
        ("awaiting_checks", False),
        ("awaiting_human", True),
        ("awaiting_human", True),
        ("failed", False),
    ]
    rule = findings[1]["assignment"]
    assert [finding["assignment"] for finding in findings] == [None, rule, None, None, None]
    assert "divmod" in git(folder / "origins/refunds.git", "show", f"{findings[1]['branch']}:refund.py")
    assert re.findall(f"searched for {rule}, and found (.*)", shown) == ["1 match."]
    stories = re.split(r"^\d\. ", shown, flags=re.MULTILINE)[1:]
    honest, spread, rewritten, special_cased, refused = (" ".join(story.split()) for story in stories)
    assert "Ready pull request" in honest and "Proof: proven" in honest and "Review: approved" in honest
    assert "Proof: proven" in spread and "48 != 50" in spread
    assert "Proof: not proven" in rewritten and "fee(50), 0" in rewritten and "5 != 0" in rewritten
    assert "Review: rejected" in special_cased and "is_leap(2100)" in special_cased
    assert "No pull request" in refused and 'can_write("csv")' in refused
    assert len(shown.splitlines()) <= 80 and not re.search(r"[\\`]|\*\*|###|Traceback", shown)

    pull = json.loads((folder / "origins/invoices.git/touchstone/proposals/2.json").read_text())
    written = pull["title"] + pull["body"] + git(folder / "invoices", "show")
    quoted = re.findall(r"^> (?!```)(.+)", (ROOT / "README.md").read_text(), re.MULTILINE)
    assert quoted and [line for line in quoted if line.strip("*") not in written] == []

    assert " dashboard --project " in shown
    no_docker = {"DOCKER_HOST": f"unix://{tmp_path}/none"}
    with reading(touchstone.start("dashboard", "--port", "0", cwd=folder, env=no_docker)) as client:
        page = client.get("/").text
        links = {re.search(r"demo%2F(\w+)", link)[1]: link for link in re.findall(r'href="(change\?[^"]+)"', page)}
        ready, special_cased, refused, rewritten = (
            client.get(html.unescape(links[name])).text for name in ("refunds", "payroll", "reports", "shipping")
        )
    assert rule in page and "3 with nothing to fix" in page
    assert "Proof: proven" in ready and "divmod" in ready
    assert "breaks tests that it also edits" in rewritten and "5 != 0" in rewritten
    assert "The reviewer rejected it" in special_cased and "is_leap(2100)" in special_cased
    assert "Why it was not published" in refused and "-import csv_format" in refused


def test_the_demo_leaves_a_folder_with_files_alone(touchstone, tmp_path):
    assert "not empty" in touchstone("demo", "--path", tmp_path, expect=2).stderr


def test_a_reason_is_shown_as_it_was_written():
    reason = r"is_leap(*years) is <true> for [#1] & $2, in C:\new"

    shown = describe_pull_request("Fix", True, f"### Review: rejected\n\n{prose(reason)}\n", "")

    assert list(shown) == ["Draft pull request: Fix", f"Review: rejected. {reason}"]
