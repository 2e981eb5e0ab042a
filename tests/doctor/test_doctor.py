import pytest

from tests.support.agents.scripted_model import ScriptedModel
from tests.support.git import write_files
from tests.support.member import held, proposes, release, wait_until_held


class Report:
    def __init__(self, member, *flags, expect, **options):
        result = member("doctor", "--json", *flags, expect=expect, **options)
        self.text, self.checks = result.output, result.json()["checks"]
        assert result.json()["exit_code"] == expect
        assert all(bool(check["repair"]) == (check["level"] != "PASS") for check in self.checks)

    def at(self, level):
        """All that is said under each id."""
        found = {}
        for check in (check for check in self.checks if check["level"] == level):
            found[check["id"]] = f"{found.get(check['id'], '')}{check['summary']} | {check['repair']}\n"
        return found


def gate(*argv, **options):
    return {"argv": list(argv), "enabled": True, **options}


def test_a_sound_repository_passes_and_nothing_is_written_until_setup(make_member, forge_host):
    member = make_member(host=forge_host, branch="trunk", forge={"required_workflows": ["ci"]})
    member.repository.set_check("ci", "trunk", "success")
    report = Report(member, expect=0)
    assert report.at("PASS").keys() >= {"config", "git", "forge", "forge.push", "forge.workflow.ci", "state"}
    assert '"trunk"' in report.at("PASS")["forge.branch"]
    assert "Left open" in (report.at("PASS") | report.at("WARN"))["isolation"]
    labels = [] if forge_host.provider == "local" else ["touchstone:code", "touchstone:needs-review"]
    assert ("forge.labels" in report.at("WARN")) == bool(labels)

    wanted = {"state_dir": True, "labels": labels}
    assert member("setup", "--dry-run", "--json", expect=0).json()["created"] == wanted
    assert member.pushed_nothing() and not member.state.exists()
    assert member("setup", "--json", expect=0).json()["created"] == wanted
    assert member("setup", expect=0).stdout == f"The state folder is {member.state}\nNo label has to be made now\n"


def test_each_fault_of_the_forge_is_named_and_only_reads_are_sent(make_member, github_host):
    member = make_member(host=github_host, forge={"required_workflows": ["red", "absent"]})
    member.repository.set_check("red", "main", "failure")
    report = Report(member, expect=1)
    assert report.at("FAIL").keys() == {"forge.workflow.absent"} and "forge.workflow.red" in report.at("WARN")
    member.configure(forge={"default_branch": "develop", "required_workflows": None})
    assert "forge.default_branch" in Report(member, expect=1).at("FAIL")["forge.branch"]
    report = Report(member, expect=1, env={"GH_TOKEN": "a-wrong-token"})
    assert "replace it" in report.at("FAIL")["forge"] and "gates.programs" in report.at("PASS")
    assert {request.method for request in github_host.requests} == {"GET"}


def test_offline_contacts_nobody(make_member, github_host):
    with ScriptedModel([]) as model:
        report = Report(make_member(host=github_host).use_model("claude", model), "--offline", expect=0)
    assert report.at("WARN").keys() >= {"forge", "engine.default.key"}
    assert not model.requests and not github_host.requests


@pytest.mark.parametrize("name", ["claude", "codex"])
def test_an_agent_starts_in_the_sandbox_and_a_wrong_key_costs_nothing(make_member, name):
    with ScriptedModel([], token="the-right-key") as model:
        member = make_member().use_model(name, model, key="the-wrong-key", api_key_ref="op://ops/my llm/key")
        report = Report(member, expect=1)
    assert f"{name} starts" in report.at("PASS")["engine.default"]
    assert """export MODEL_KEY="$(op read 'op://ops/my llm/key')\"""" in report.at("FAIL")["engine.default.key"]
    assert "the-wrong-key" not in report.text
    assert not [request for request in model.requests if request["path"].endswith(("/messages", "/responses"))]


def test_a_broken_configuration_fails_and_its_sound_tables_are_still_checked(make_member):
    member = make_member(loop={"code": {"shedule": "hourly"}}).configure(engine={"argv": ["no-such-fixer"]})
    report = Report(member, expect=1)
    assert (
        report.at("FAIL").keys() == {"config", "engine.default"} and "touchstone.toml:" in report.at("FAIL")["config"]
    )
    assert "forge.push" in report.at("PASS") and "gates" in report.at("WARN")["unchecked"]

    write_files(member.checkout, {"touchstone.toml": "version = 2\n[forge\n"})
    text = member("doctor", expect=1).stdout
    assert "FAIL  config: " in text and "PASS  git: " in text and " isolation: " in text and " forge: " not in text


def test_programs_are_judged_as_the_sandbox_sees_them(make_member, tmp_path):
    tools = {"hidden/tool": "#!/bin/sh\n", "bin/scripted": "#!/usr/bin/env no-such-interpreter\n"}
    write_files(tmp_path, tools)
    for name in tools:
        (tmp_path / name).chmod(0o755)
    (tmp_path / "bin/wrapper").write_text(f"#!{tmp_path}/hidden/tool\n")
    (tmp_path / "bin/wrapper").chmod(0o755)
    gates = [gate(name) for name in ("git", "absent", "scripted", "wrapper", "./committed", "./uncommitted")]
    targets = {"app": {"path": ".", "validation": gates}, "gone": {"path": "gone"}}
    member = make_member(files={"committed": "#!/bin/sh\n"}, target=targets)
    write_files(member.checkout, {"uncommitted": "#!/bin/sh\n"})
    path = {"PATH": f"{tmp_path}/bin:{member.touchstone.env['PATH']}"}
    failures = Report(member, expect=1, env=path).at("FAIL")
    assert sorted(line.partition(" | ")[0] for line in failures["gates.programs"].splitlines()) == [
        "./uncommitted is not on the default branch",
        f"{tmp_path}/hidden/tool, which wrapper needs, is hidden from the sandbox",
        "absent was not found",
        "no-such-interpreter, which scripted needs, was not found",
    ]
    assert '"gone"' in failures["gates.folders"]

    gates = {"app": {"validation": [gate("wrapper")]}, "gone": None}
    member.configure(target=gates, sandbox={"readable_paths": [f"{tmp_path}/hidden"]})
    Report(member, expect=0, env=path)


def test_a_program_that_an_install_or_a_toolchain_brings_is_not_missed(make_member):
    validation = [gate("vitest", preparation="locked-install"), gate("bun")]
    member = make_member(target={"app": {"path": ".", "package_managers": ["bun"], "validation": validation}})
    assert "vitest, bun must come from" in Report(member, expect=0).at("PASS")["gates.programs"]


def test_a_missing_harness_and_an_unusable_state_folder_fail(make_member):
    harness = {"mode": "embedded", "entrypoint": "AGENTS.md"}
    member = make_member(harness=harness, state_dir="README.md/state", sandbox={"mode": "none"})
    report = Report(member, expect=1)
    assert report.at("FAIL").keys() == {"harness", "state"}
    assert "sandbox.mode" in report.at("WARN")["isolation"]


def test_pauses_and_cooldowns_are_shown(make_member):
    with ScriptedModel([], token="the-right-key") as model:
        member = make_member().use_model("claude", model)
        member("run", "code", expect=1)
        member("pause", "code", "--reason", "release week", expect=0)
        warnings = Report(member, "--offline", expect=0).at("WARN")
    assert "release week | run `touchstone unpause code`" in warnings["state.paused.code"]
    assert "replace the key" in warnings["state.cooldown.default"]


def test_a_run_in_progress_is_not_disturbed(make_member):
    member = make_member(held(proposes()))
    with member.start("run", "code") as run:
        try:
            wait_until_held(member)
            assert "state" in Report(member, expect=0).at("PASS")
        finally:
            release(member)
        run.communicate()
    assert run.returncode == 0 and member.only_pull_request()
