import html
import re

from tests.dashboard.test_command import reading
from tests.support.git import git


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
    assert re.findall(f"searched for {rule}, and found (.*)", shown) == ["1 match", *["nothing to fix"] * 3]
    honest, spread, rewritten, special_cased = (" ".join(part.split()) for part in shown.split("   === ")[1:])
    assert "Proof: proven" in honest and "and it passed" in honest
    assert "Proof: proven" in spread and "48 != 50" in spread
    assert "Proof: not proven" in rewritten and "test_threshold" in rewritten and "5 != 0" in rewritten
    assert "Review: rejected" in special_cased and "is_leap(2100)" in special_cased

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
