from tests.support.git import git


def test_the_demo_proves_a_real_fix_and_catches_the_dishonest_ones(touchstone, tmp_path):
    folder = tmp_path / "my demo"

    shown = touchstone("demo", "--path", folder, expect=0).stdout

    findings = [
        touchstone("--config", folder / name / "touchstone.toml", "status", "--json").json()["findings"][0]
        for name in ("invoices", "shipping", "payroll", "reports")
    ]
    assert [(finding["state"], finding["faulty"]) for finding in findings] == [
        ("awaiting_checks", False),
        ("awaiting_human", True),
        ("awaiting_human", True),
        ("failed", False),
    ]
    assert "divmod" in git(folder / "origins/invoices.git", "show", f"{findings[0]['branch']}:invoice.py")
    honest, rewritten, special_cased = (" ".join(part.split()) for part in shown.split("   === ")[1:])
    assert "Proof: proven" in honest and "and it passed" in honest
    assert "Proof: not proven" in rewritten and "test_threshold" in rewritten and "5 != 0" in rewritten
    assert "Review: rejected" in special_cased and "is_leap(2100)" in special_cased


def test_the_demo_leaves_a_folder_with_files_alone(touchstone, tmp_path):
    assert "not empty" in touchstone("demo", "--path", tmp_path, expect=2).stderr
