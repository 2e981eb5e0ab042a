from pathlib import Path

from tests.support.git import git, make_checkout, write_files

CONFIG = """\
version = 2
forge.provider = "local"
harness = { mode = "external", source = "acme/rules", ref = "origin/main", entrypoint = "index.md" }
"""


def test_a_clone_is_registered_resolved_and_forgotten(tmp_path, touchstone):
    rules = make_checkout(tmp_path / "elsewhere/acme/rules", {"index.md": "Rules."})
    app = make_checkout(tmp_path / "app", {"touchstone.toml": CONFIG})
    registry = touchstone.home / ".config/touchstone/harnesses.toml"
    earlier = '# Mine.\n[harnesses."acme/other"]\npath = "/other"  # on the old disk\n'
    write_files(registry.parent, {registry.name: earlier})

    assert "no remote of" in touchstone("harness", "register", "acme/rules", "--path", app, expect=3).stderr
    touchstone("harness", "register", "acme/rules", "--path", ".", cwd=rules, expect=0)
    assert touchstone("harness", "list", "--json").json() == {"acme/other": "/other", "acme/rules": str(rules)}

    touchstone("config", "check", cwd=app, expect=0)
    assert not (touchstone.home / ".local").exists()
    resolved = touchstone("harness", "resolve", "--json", cwd=app, expect=0).json()
    assert Path(resolved["entrypoint"]).read_text() == "Rules."
    assert (resolved["mode"], resolved["revision"]) == ("external", git(rules, "rev-parse", "HEAD"))

    touchstone("harness", "unregister", "Acme/Rules", expect=0)
    assert registry.read_text().strip() == earlier.strip()
    [problem] = touchstone("harness", "resolve", "--json", cwd=app, expect=3).json()["problems"]
    assert problem["code"] == "harness-source-missing"


def test_a_faulty_registry_is_reported_at_its_line_and_left_alone(tmp_path, touchstone):
    registry = touchstone.home / ".config/touchstone/harnesses.toml"
    faulty = '[harnesses."acme/rules"]\npath = "relative"\n'
    write_files(registry.parent, {registry.name: faulty})
    assert f"{registry}:2:" in touchstone("harness", "unregister", "acme/rules", expect=78).stderr
    assert registry.read_text() == faulty
