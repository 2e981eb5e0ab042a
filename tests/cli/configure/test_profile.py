import json

import pytest

from tests.support.git import git, make_checkout, write_files

GENERATED = ".touchstone/generated.toml"
FILES = {
    "package.json": json.dumps({"name": "shop", "workspaces": ["apps/*"], "packageManager": "pnpm@10.0.0"}),
    "apps/web/package.json": json.dumps({"scripts": {"test": "jest"}, "dependencies": {"react": "latest"}}),
    "apps/bad/package.json": "{",
    "examples/one/go.mod": "module one",
}


@pytest.fixture
def checkout(tmp_path):
    return make_checkout(tmp_path / "shop", FILES)


def test_detect_needs_no_configuration_and_loads_no_heavy_library(touchstone, checkout):
    result = touchstone("profile", "detect", "--json", cwd=checkout / "apps", env={"PYTHONVERBOSE": "1"}, expect=0)
    found = result.json()
    assert [(target["id"], target["path"]) for target in found["targets"]] == [
        ("shop", "."),
        ("bad", "apps/bad"),
        ("web", "apps/web"),
    ]
    assert found["targets"][2]["matches"][1]["evidence"] == [
        {"kind": "dependency", "path": "apps/web/package.json", "detail": "depends on react"}
    ]
    assert [(each["target"], each["profile"]) for each in found["candidates"]] == [("web", "react")]
    assert found["excluded"] == [{"path": "examples/one", "reason": "an example"}]
    assert found["warnings"][0].startswith("apps/bad/package.json:1: ")
    loaded = [name for name in ("packaging", "pydantic", "tomlkit", "httpx2") if f"import '{name}'" in result.stderr]
    assert loaded == ["packaging"]
    assert git(checkout, "status", "--short") == ""


def test_detect_tells_a_person_what_it_found_and_left_out(touchstone, checkout):
    result = touchstone("profile", "detect", "--path", checkout, expect=0)
    assert (
        "  left off  react (candidate)\n  managers  pnpm\n  gates     git diff --check, pnpm run test\n"
        in result.stdout
    )
    assert "Not a target (an example): examples/one" in result.stdout
    assert "add react to the profiles of target web" in result.stderr


def test_drift_exits_3_until_it_is_written(touchstone, checkout):
    own = f'version = 2  # ours\ngenerated = "{GENERATED}"\n[forge]\nprovider = "local"\n'
    write_files(checkout, {"touchstone.toml": own})
    touchstone("profile", "refresh", cwd=checkout, expect=3)
    assert "+[target.web]" in touchstone("profile", "diff", cwd=checkout, expect=3).stdout
    assert not (checkout / GENERATED).exists()
    touchstone("profile", "refresh", "--write", cwd=checkout, expect=0)
    touchstone("profile", "refresh", "--check", cwd=checkout, expect=0)
    assert (checkout / "touchstone.toml").read_text() == own


def test_version_1_is_told_to_migrate(touchstone, checkout):
    write_files(checkout, {"touchstone.toml": "version = 1\n"})
    assert "migrate-v2" in touchstone("profile", "diff", cwd=checkout, expect=78).stderr
