"""Gates on the base, through whole runs on a project that has no configuration for them."""

import json

import pytest

from tests.support.git import commit_files, git
from tests.support.member import FINDS_NOTHING, FIX, gates, proposes
from touchstone.core.targets import TEST


def unit_tests(**claims):
    methods = "".join(f"    def test_{name}(self):\n        assert {claim}\n" for name, claim in claims.items())
    return f"import unittest, app\n\nclass T(unittest.TestCase):\n{methods}"


PROJECT = {"requirements.txt": "", "test_app.py": unit_tests(zero="app.add(1, 0) == 1")}
RED = {**PROJECT, "test_app.py": unit_tests(zero="app.add(1, 0) == 1", old="app.add(0, 0) == 7")}
BREAKS = "sed -i.bak 's/a - b/b/' app.py"
ADDS_A_TEST = f"{FIX}\ncat > test_sum.py <<'END'\n{unit_tests(sum='app.add(1, 2) == 3')}END"


def push(member, files):
    commit_files(member.repository.clone, files)
    git(member.repository.clone, "push", "--quiet", "origin", "HEAD")


def test_detected_tests_guard_a_change_with_no_configuration(make_member):
    member = make_member(proposes(BREAKS), files=PROJECT)

    assert "test_zero" in member("run", "code", expect=3).stdout
    assert member.last_run() == ("blocked", "safety-gate") and member.pushed_nothing()


def test_tests_that_are_already_red_are_named_and_not_blamed(make_member):
    agent = f'grep -q "test_old" || exit 1\n{proposes(ADDS_A_TEST, tests=["test_sum.py"])}'
    member = make_member(agent, files=RED, loop={"code": {"proof_runs": 1}})
    member("run", "code", expect=0)

    pull = member.only_pull_request()
    assert not pull.draft and "### Proof: proven" in pull.body
    assert "nothing newly fails" in pull.body and "test_old" in pull.body


def test_a_new_failure_in_a_red_suite_refuses_the_change(make_member):
    member = make_member(proposes(BREAKS), files=RED)

    shown = member("run", "code", expect=3).stdout
    assert "test_zero" in shown.partition("did not fail before")[2] and member.pushed_nothing()


def test_removing_a_test_from_a_red_suite_is_left_to_a_person(make_member):
    files = {**RED, "test_twice.py": unit_tests(zero="app.add(1, 0) == 1")}
    member = make_member(proposes(f"{FIX}; rm test_twice.py"), files=files)
    member("run", "code", expect=0)

    assert member.only_pull_request().draft and "deletes a test" in member.only_pull_request().body


def test_tests_that_are_all_skipped_count_as_none(make_member):
    member = make_member(files={**PROJECT, "test_app.py": unit_tests(zero="self.skipTest('later')")})
    member("run", "code", expect=0)

    assert member.only_pull_request().body.startswith("> **No tests were run**")


def test_a_base_with_no_tests_is_not_said_to_pass_them(make_member):
    files = {**PROJECT, "test_app.py": "import unittest\n"}
    member = make_member(proposes(ADDS_A_TEST, tests=["test_sum.py"]), files=files, loop={"code": {"proof_runs": 1}})
    member("run", "code", expect=0)

    assert "### Proof: proven\n\nThe base has no tests" in member.only_pull_request().body


def test_a_red_gate_whose_output_names_nothing_makes_a_draft(make_member):
    member = make_member(target={"app": gates("echo not today; exit 1")})
    member("run", "code", expect=0)

    assert member.only_pull_request().draft and "could not judge it" in member.only_pull_request().body


@pytest.mark.parametrize(
    ("files", "named"),
    [
        ({**PROJECT, "test_app.py": "import unittest, absent_module\n"}, "absent_module"),
        ({"spec/app_spec.rb": "describe 'app'\n"}, "spec/app_spec.rb"),
        ({**PROJECT, "test_app.py": f"{PROJECT['test_app.py']}    setUpClass = lambda: 1 / 0\n"}, "setUpClass"),
        ({"package.json": '{"scripts": {"test": "mocha"},}', "test/app.js": ""}, "not valid JSON"),
        ({"a/requirements.txt": "", "a/test_a.py": unit_tests(), "b/package.json": "{}", "b/b.test.js": ""}, "b.test"),
    ],
)
def test_tests_that_cannot_run_are_a_repair_and_cost_nothing(make_member, files, named):
    member = make_member(files=files)

    assert named in member("run-due", expect=3).stdout
    assert member.audits() == 0 and "Repair: code: gate-cannot-run" in member("status").stdout

    member.configure(gates={"tests": False})("run", "code", expect=0)
    assert member.only_pull_request().body.startswith("> **No tests were run**")


def test_the_base_is_tried_once_for_each_tree(make_member):
    member = make_member(FINDS_NOTHING, files=PROJECT)

    def tries_the_base():
        return "gate of repository: python" in member("run", "code", expect=0).stderr

    assert [tries_the_base(), tries_the_base()] == [True, False]
    push(member, {"README.md": "Changed.\n"})
    assert tries_the_base()


def test_a_new_tag_has_the_base_tried_again_although_nothing_is_installed(make_member):
    member = make_member(FINDS_NOTHING, target={"app": gates("true")})
    member("run", "code", expect=0)
    git(member.repository.clone, "tag", "v1")
    git(member.repository.clone, "push", "--quiet", "origin", "v1")

    assert "gate of app" in member("run", "code", expect=0).stderr


def test_a_new_package_is_guarded_although_the_generated_layer_is_older(make_member):
    member = make_member(proposes(BREAKS.replace("app.py", "lib/app.py")), generated=".touchstone/generated.toml")
    member("profile", "refresh", "--write", expect=0)
    source = {"app.py": "def add(a, b):\n    return a - b\n", **PROJECT}
    push(member, {f"lib/{name}": text for name, text in source.items()})

    assert "of lib ended as command-failed" in member("run", "code", expect=3).stdout


def test_a_generated_layer_of_an_earlier_release_does_not_turn_gates_off(make_member):
    argv = ["python", "-m", "unittest", "discover"]
    layer = f'[target.app]\npath = "."\nvalidation = [{{ argv = {json.dumps(argv)}, enabled = false }}]\n'
    member = make_member(files={**PROJECT, "generated.toml": layer}, generated="generated.toml")

    def outcomes():
        return [gate["outcome"] for gate in member("validate", "--json", expect=0).json()["gates"]]

    assert outcomes() == ["passed", "passed"]
    member.configure(target={"app": {"validation": [{"argv": argv, "enabled": False}]}})
    assert outcomes() == ["passed", "disabled"]


@pytest.mark.parametrize("earlier", [["python", "-m", "unittest", "-v"], ["pdm", "run", "python", "-m", "unittest"]])
def test_an_entry_stays_in_force_when_the_detected_command_changes(make_member, earlier):
    layer = f'[target.app]\npath = "."\nvalidation = [{{ argv = {json.dumps(earlier)}, capability = "{TEST}" }}]\n'
    files = {**PROJECT, "test_app.py": unit_tests(env="__import__('os').environ['NEEDED']"), "generated.toml": layer}
    entry = {"argv": earlier, "env": {"NEEDED": "1"}}
    member = make_member(files=files, generated="generated.toml", target={"app": {"validation": [entry]}})

    assert [gate["outcome"] for gate in member("validate", "--json", expect=0).json()["gates"]] == ["passed"] * 2


def test_one_broken_manifest_does_not_bring_back_an_old_layer(make_member):
    layer = '[target.app]\npath = "."\n'
    files = {**PROJECT, "generated.toml": layer, "web/package.json": "{"}
    member = make_member(proposes(BREAKS), files=files, generated="generated.toml")

    assert "test_zero" in member("run", "code", expect=3).stdout


def linter(script):
    profile = 'name = "mine"\nversion = "1"\ncategory = "base"\ndetect = [{ kind = "file", path = "app.py" }]\n'
    return {".touchstone/profiles/mine.toml": f"{profile}validation = [{{ argv = ['sh', '-c', '{script}'] }}]\n"}


def test_validate_tolerates_a_red_linter_until_it_finds_more(make_member):
    member = make_member(files=linter('grep -Hn "a - b" *.py; exit 1'))

    assert "already-failing" in member("validate", expect=0).stdout
    (member.checkout / "more.py").write_text("a - b\n")
    assert "more.py" in member("validate", expect=3).stdout.partition("did not fail before")[2]


def test_a_gates_variables_may_hold_made_up_passwords_but_no_remote_one(make_member):
    env = {"SECRET_KEY": "for-tests", "DATABASE_URL": "postgresql://app:app@localhost/app"}
    script = 'test "$SECRET_KEY $DATABASE_URL $SHARED" = "for-tests postgresql://app:app@localhost/app yes"'
    member = make_member(target={"app": gates("sh check.sh", env=env)}, files={"check.sh": script})

    member.configure(gates={"env": {"SHARED": "yes", "SECRET_KEY": "weaker"}})("validate", expect=0)

    member.configure(gates={"env": {"SHARED": "postgresql://app:real@localhost.example.invalid/app"}})
    assert "gates.env.SHARED" in member("validate", expect=78).stderr


def test_a_setup_that_fails_on_the_base_is_a_repair(make_member):
    member = make_member(target={"app": gates("true", setup=["false"])})

    assert "setup failed" in member("run", "code", expect=3).stdout
    assert member.last_run() == ("blocked", "gate-cannot-run") and member.audits() == 0


@pytest.mark.parametrize(("script", "code"), [(FIX, 0), ("echo TODO >> app.py", 3)])
def test_a_broken_linter_is_set_aside_unless_it_names_a_place(make_member, script, code):
    member = make_member(proposes(script), files=linter("grep -Hn TODO *.py; echo no network; exit 1"))
    member("run", "code", expect=code)

    assert [(pull.draft, "checked nothing" in pull.body) for pull in member.pull_requests()] == [(False, True)] * (
        not code
    )


def test_a_gate_that_always_fails_in_silence_costs_one_audit(make_member):
    member = make_member(target={"app": gates("false")})

    assert "fails on the default branch too" in member("run", "code", expect=3).stdout
    assert "Repair: code: gate-cannot-run" in member("status").stdout
    member("run", "code", expect=3)

    assert (member.last_run(), member.audits()) == (("blocked", "gate-cannot-run"), 1) and member.pushed_nothing()
