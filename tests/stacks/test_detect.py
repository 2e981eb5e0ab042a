import hashlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.git import commit_files, git
from touchstone.core.errors import ConfigError
from touchstone.core.paths import permits, within
from touchstone.stacks.detect import detect
from touchstone.stacks.model import KnownTarget
from touchstone.stacks.tree import MANIFEST_BYTES, CheckoutTree, CommitTree
from touchstone.stacks.versions import spans, standing
from touchstone.system.mirror import Mirror

PACKAGE = {"scripts": {"test": "jest"}}


def test_a_repository_with_no_manifest_is_one_generic_target(scan):
    [target] = scan({"README.md": ""}).detection.targets
    assert (target.id, target.path, target.profiles) == ("root", ".", ("generic",))
    assert [gate.argv for gate in target.validation] == [("git", "diff", "--check")]


def test_sources_outside_src_count_as_source(scan):
    target = scan({"api/requirements.txt": "flask", "api/main.py": "", "api/src/a.py": ""})["api"]
    sources = [within(target.path, pattern) for pattern in target.source_paths]
    assert all(permits(sources, path) for path in ("api/main.py", "api/src/a.py", "api/app/new/b.py"))
    assert not permits(sources, "other/main.py")


def test_fixtures_examples_templates_and_vendored_code_are_set_aside_unread(scan):
    reasons = {
        "tests/cases/one": "a test fixture",
        "src/__fixtures__/two": "a test fixture",
        "examples/three": "an example",
        "{{cookiecutter.name}}": "a template",
        ".github/actions/five": "in a hidden folder",
        "back\\slash": "its name cannot be written in the configuration",
    }
    found = scan({f"{folder}/package.json": "{broken" for folder in [*reasons, "vendor/a", "vendor/b"]})
    assert list(found.targets) == ["."]
    assert found.excluded == {**reasons, "vendor": "vendored or installed code"}
    assert not found.warnings


def test_a_workspace_or_a_person_can_declare_an_example_but_another_example_cannot(scan):
    files = {f"examples/{name}/package.json": PACKAGE for name in ("listed", "named", "nested/inner")}
    files |= {
        "package.json": {"workspaces": ["examples/listed"]},
        "examples/nested/package.json": {"workspaces": ["*"]},
    }
    found = scan(files, existing={"mine": KnownTarget("examples/named", declared=True)})
    assert list(found.targets) == [".", "examples/listed", "examples/named"]


def test_ignored_and_deleted_files_are_not_seen(scan, checkout):
    commit_files(checkout, {"gone/go.mod": "module gone", ".gitignore": "out/\n"})
    (checkout / "gone/go.mod").unlink()
    assert list(scan({"out/go.mod": "module out", "new/go.mod": "module new"}).targets) == [".", "new"]


def test_a_folder_outside_git_keeps_its_ignore_rules(scan, checkout):
    scan({".gitignore": "out/\n", "out/go.mod": "module out", "api/go.mod": "module api"})
    (checkout / ".git").rename(checkout.parent / "elsewhere")
    assert [target.path for target in detect(CheckoutTree(checkout)).targets] == [".", "api"]


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("package.json", '{\n"name": hunter2}', ":2: skipped, as it is not valid JSON"),
        ("package.json", "[]", "holds no keys"),
        ("package.json", "[" * 100_000, "not valid JSON"),
        ("package.json", " " * (MANIFEST_BYTES + 1), "over the limit"),
        ("pnpm-workspace.yaml", "packages:\n\t- hunter2", ":2: skipped, as it is not valid YAML"),
        ("pyproject.toml", "[project]\nname = hunter2", ":2: skipped, as it is not valid TOML"),
        ("requirements.txt", "flask".encode("utf-16"), "save it as UTF-8"),
        ("setup.py", "import setuptools\nprint 'hunter2'", ":2: skipped, as it is not valid Python"),
        ("Cargo.toml", "[package\n", "not valid TOML"),
        ("go.mod", "hunter2", "names no module"),
        ("A.csproj", "<Project>", "not valid XML"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_broken_manifest_is_named_and_the_rest_proceeds(scan, name, content, said):
    found = scan({f"bad/{name}": content, "good/package.json": PACKAGE})
    [warning] = found.detection.warnings
    assert warning.path == f"bad/{name}"
    assert said in str(warning)
    assert "hunter2" not in str(warning)
    assert found.gates("good") == ["npm run test"]


@pytest.mark.parametrize("odd", [None, 3, "text", [1, [], {}], {"packages": 1, "a": {"b": []}}])
def test_values_of_the_wrong_type_are_passed_over(scan, odd):
    keys = ("name", "version", "scripts", "workspaces", "dependencies", "engines", "packageManager", "devEngines")
    found = scan({"package.json": dict.fromkeys(keys, odd), "package-lock.json": {"packages": odd}})
    assert (found["."].profiles, found.gates()) == (("generic", "javascript"), [])


def test_a_commit_gives_what_its_checkout_gives_and_neither_follows_a_link(checkout, tmp_path):
    outside = tmp_path / "outside.json"
    outside.write_text(json.dumps({"name": "outside"}))
    (checkout / "linked").mkdir()
    (checkout / "linked/package.json").symlink_to(outside)
    files = {
        "a b/package.json": json.dumps({"dependencies": {"react": "*"}}),
        "a b/yarn.lock": 'react@*:\n  version "18.0.0"\n',
        "b/package.json": json.dumps(PACKAGE),
        "c/package.json": json.dumps(PACKAGE),
        "d/requirements.txt": "",
        "d/test_d.py": "import unittest",
    }
    commit = commit_files(checkout, files)
    git(tmp_path, "clone", "--quiet", "--bare", checkout, "mirror")
    detection = detect(CommitTree(Mirror(tmp_path / "mirror"), commit))
    assert detection == detect(CheckoutTree(checkout))
    assert [target.id for target in detection.targets] == ["root", "a-b", "b", "c", "d", "linked"]
    assert "symbolic link" in str(detection.warnings[0])


def test_detection_is_bounded(scan, monkeypatch):
    monkeypatch.setattr("touchstone.stacks.scan.MOST_PACKAGES", 2)
    found = scan({f"{name}/go.mod": f"module {name}" for name in "abcd"})
    assert list(found.targets) == [".", "a", "b"]
    assert found.warnings == [("too-many-packages", "c")]


def test_ids_come_from_names_and_a_clash_takes_the_path(scan):
    names = {".": "Socket.Kit", "kit": "socket.kit", "apps/ui": "@shop/ui", "libs/ui": "shop_ui", "libs/bare": ""}
    found = scan({f"{path}/package.json": {**PACKAGE, "name": name} for path, name in names.items()})
    hashed = [f"{side}-ui-{hashlib.sha256(f'{side}/ui'.encode()).hexdigest()[:8]}" for side in ("apps", "libs")]
    assert [found[path].id for path in names] == ["root", "socket-kit", *hashed, "bare"]


def test_an_id_stays_with_its_path(scan):
    files = {"old/package.json": {**PACKAGE, "name": "renamed"}, "new/package.json": {**PACKAGE, "name": "web"}}
    found = scan(files, existing={"web": KnownTarget("old")})
    assert found["old"].id == "web"
    assert found["new"].id.startswith("new-")


@pytest.mark.parametrize(
    ("versions", "verdict", "warning"),
    [
        ("^18.2.0", "confirmed", None),
        (">=0.14", "confirmed", None),
        ("^15 || ^16.8", "confirmed", None),
        ("15.0.0 - 17", "confirmed", None),
        ("npm:react@18.x", "confirmed", None),
        ("^99.0.0", "confirmed", "version-newer"),
        ("~15.6", "unsupported", "version-unsupported"),
        (">= 15 < 16", "unsupported", "version-unsupported"),
        ("latest", "candidate", None),
        ("1up/react#v18", "candidate", None),
    ],
)
def test_a_range_decides_the_verdict_and_a_newer_release_only_warns(scan, versions, verdict, warning):
    found = scan({"package.json": {"dependencies": {"react": versions}}})
    assert found.verdict("react")[0] == verdict
    assert ("react" in found["."].profiles) == (verdict == "confirmed")
    assert bool(found.detection.candidates) == (verdict == "candidate")
    assert found.warnings == ([(warning, "package.json")] if warning else [])


@given(st.text("0123456789.^~<>=!|*x-, v"))
def test_any_range_can_be_judged(versions):
    assert {standing(span, ">=4,<6") for span in spans(versions)} <= {"older", "within", "newer"}


def test_a_chosen_profile_goes_where_it_is_a_candidate_or_else_on_the_root(scan):
    found = scan({"api/requirements.txt": "django"}, profiles=["django", "rust"])
    assert found["api"].profiles == ("generic", "python", "django")
    assert found["."].profiles == ("generic", "rust")
    assert not found.detection.candidates
    with pytest.raises(ConfigError, match='did you mean "django"'):
        scan({}, profiles=["djnago"])
