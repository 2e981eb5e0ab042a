from tests.support.git import git


def test_the_demo_opens_a_ready_pull_request_and_a_draft_and_stops_a_bad_fix(touchstone, tmp_path):
    folder = tmp_path / "my demo"

    shown = touchstone("demo", "--path", folder, expect=0).stdout

    states = {
        name: touchstone("--config", folder / name / "touchstone.toml", "status", "--json").json()["findings"][0]
        for name in ("invoices", "warehouse", "reports")
    }
    assert [finding["state"] for finding in states.values()] == [
        "awaiting_checks",
        "awaiting_human",
        "failed",
    ]
    assert "import os" not in git(folder / "origins/invoices.git", "show", f"{states['invoices']['branch']}:invoice.py")
    assert "-import os" in shown


def test_the_demo_leaves_a_folder_with_files_alone(touchstone, tmp_path):
    assert "not empty" in touchstone("demo", "--path", tmp_path, expect=2).stderr
