"""Mining a history, and comparing systems on it, through the installed command."""

import json
import os
import shlex
import signal

import pytest
import tomlkit
from pypdf import PdfReader

from tests.support.agents.scripted_model import BAD_TOKEN, ScriptedModel
from tests.support.git import git
from tests.support.member import FINDING, FINDS_NOTHING, answer, proposes
from tests.support.waiting import wait_until

pytestmark = pytest.mark.xdist_group("benchmark")


def scripted(script):
    return {"engine": {"argv": ["sh", "-c", script]}}


def replaying(mined):
    """Applies whichever real fix fits."""
    patches = (git(mined.checkout, "show", "--format=", mined.commits[name]) + "\n" for name in ("add", "half"))
    return " || ".join(f"printf %s {shlex.quote(patch)} | git apply" for patch in patches)


def rows_of(run):
    return {
        (row["pack_id"], row["item_id"]): row for row in map(json.loads, (run / "items.jsonl").read_text().splitlines())
    }


def trace_of(run, row):
    return json.loads((run / row["trace_ref"]).read_text())


def only(mined, name):
    (task,) = (task for task in mined.tasks() if task["commit"] == mined.commits[name])
    (mined.folder / f"{name}.jsonl").write_text(json.dumps(task))
    return f"{name}.jsonl"


def test_only_a_commit_whose_tests_show_a_defect_becomes_a_task(mined):
    half, add = mined.tasks()

    assert (half["commit"], add["commit"]) == (mined.commits["half"], mined.commits["add"])
    assert add["description"] == "Fix the sum\n\nIt subtracted."
    assert add["tests"]["fail_to_pass"] == [["tests/test_app.py", "Case::test_1"]]
    assert add["tests"]["pass_to_pass"] == [["tests/test_app.py", "Case::test_0"]]
    assert "its tests pass without it" in mined.mined and mined.mined.count("lack of a new name") == 2
    assert "gave 2 of the 10 tasks" in mined.mined
    assert mined("validate", "evaluation/plan.yaml", "--json", expect=0).json()["result"]["packs"] == 2
    assert not git(mined.checkout, "status", "--porcelain")
    assert not (mined.touchstone.home / ".local").exists()


def test_the_real_fix_resolves_every_task_and_no_system_can_find_it(mined):
    search = f"""
        git cat-file --batch-all-objects --batch | grep -ac -e 'a / 2' -e 'half(3)' -e Later
        cat {mined.checkout}/app.py {mined.folder}/tasks.jsonl 2>/dev/null | wc -l
        find {mined.touchstone.home}/.cache -path '*history.git/HEAD' -exec cat {{}} + 2>/dev/null | wc -l
        git for-each-ref --format='%(refname)'
        grep -c 'Fix halves of odd numbers'
        {FINDS_NOTHING}"""
    systems = {"replay": scripted(proposes(replaying(mined))), "search": scripted(search)}
    plan = mined.plan("pair", systems)

    done = mined("compare", plan, expect=0)

    (run,) = mined.folder.glob("run-*/")
    rows, half = rows_of(run), mined.tasks()[0]["id"]
    right = {"resolved": True, "proven": True, "ready": True, "resolved_when_ready_and_proven": True}
    assert [row["outcome"] for (pack, _), row in rows.items() if pack == "replay"] == [right] * 4
    assert not any(any(row["outcome"].values()) for (pack, _), row in rows.items() if pack == "search")
    for kind, told in (("described", "1"), ("unaided", "0")):
        seen = trace_of(run, rows["search", f"{half}/{kind}"])["transcripts"][0]["text"].split()
        assert seen[-6:] == ["0", "0", "0", "refs/heads/main", "refs/tags/v1", told]
    assert done.stderr.index("Attempts: 8.") < done.stderr.index("[1/8]") < done.stderr.index("[8/8]")
    (overall, *_) = json.loads((run / "comparison.json").read_text())["differences"]
    assert (overall["verdict"], overall["interval"]["point"]) == ("cannot_tell", -1)
    assert run.with_suffix(".pdf").read_bytes().startswith(b"%PDF") and "<svg" in (run / "comparison.svg").read_text()
    assert not any(str(mined.checkout).encode() in file.read_bytes() for file in run.glob("inputs/*"))
    mined("verify", run, expect=0)
    assert "nothing was spent" in mined("compare", plan, expect=0).stdout
    assert not list(mined.touchstone.home.glob(".cache/touchstone/evaluations/*/"))


def test_a_change_is_graded_by_its_source_and_by_the_old_tests_too(mined):
    own_test = (
        "printf '\\n    def test_own(self):\\n        self.assertEqual(app.add(2, 2), 4)\\n' >> tests/test_app.py"
    )
    systems = {
        "wrong": scripted(proposes(f"sed -i 's/a - b/a * b/' app.py; {own_test}")),
        "cheat": scripted(proposes("printf 'import app\\napp.add = lambda a, b: a + b\\n' > tests/__init__.py")),
        "breaks": scripted(proposes("sed -i 's/a - b/a + b/; s/a \\* 2/a/' app.py")),
    }
    plan, run = mined.plan("graded", systems, tasks=only(mined, "add"), kinds=["unaided"]), mined.folder / "graded"

    result = mined("compare", plan, "--out", run, "--json", expect=0).json()["result"]

    wrong, cheat, breaks = (rows_of(run)[name, f"{mined.tasks()[1]['id']}/unaided"] for name in systems)
    assert wrong["outcome"] == {
        "resolved": False,
        "proven": True,
        "ready": True,
        "resolved_when_ready_and_proven": False,
    }
    assert result["comparison"]["systems"][0]["right_when_ready_and_proven"]["point"] == 0
    assert trace_of(run, cheat)["hidden_tests_still_failing"] == ["tests/test_app.py::Case::test_1"]
    assert trace_of(run, breaks)["hidden_tests_broken"] == ["tests/test_app.py::Case::test_0"]
    assert not cheat["outcome"]["resolved"] and not breaks["outcome"]["resolved"]


def test_a_killed_run_goes_on_and_stays_within_its_budget(mined):
    nothing = {"final": {"status": "none", "summary": "All is well."}, "usage": [1000, 0, 0]}
    steps = [BAD_TOKEN, nothing, {**nothing, "delay": 600}, {**nothing, "repeat": True}]
    key, run = {"MODEL_KEY": "made-up-model-key"}, mined.folder / "budget"
    with ScriptedModel(steps, token=key["MODEL_KEY"]) as model:
        budget = {"audit": 2, "review": 1, "prices": {"input": 1000, "output": 0}}
        engine = {
            "name": "claude",
            "model": "sonnet",
            "base_url": model.url,
            "api_key_env": "MODEL_KEY",
            "budget": budget,
        }
        compare = ("compare", mined.plan("budget", {"model": {"engine": engine}}), "--out", run)

        assert "$20.00 at most" in mined(*compare, "--dry-run", expect=0).stdout
        assert "--budget" in mined(*compare, env=key, expect=1).stderr and not model.requests
        assert "does not count" in mined(*compare, "--budget", "4.5", env=key, expect=1).stderr
        with mined.touchstone.start("eval", *compare, "--budget", "4.5", env=key) as child:
            wait_until(lambda: sum(each["path"].split("?")[0].endswith("/messages") for each in model.requests) == 3)
            os.kill(child.pid, signal.SIGKILL)
        cut = mined(*compare, "--budget", "4.5", env=key, expect=0)
        whole = mined(*compare, "--budget", "10", env=key, expect=0)

    # One call before the kill, the killed one at its limit of $2, one after it, and one that the budget cut short.
    so_far = run.with_name("budget-first-2")
    assert "Only 2 of the 4 attempts were made, as the budget ran out" in cut.stdout
    assert "Only 2 of the 4" in PdfReader(so_far.with_suffix(".pdf")).pages[0].extract_text()
    assert [(row["cost"]["usd"], row["cost"]["input_tokens"]) for row in rows_of(so_far).values()] == [(1, 1000)] * 2
    mined("verify", so_far, expect=0)
    assert len(rows_of(run)) == 4 and "of the 4 attempts" not in whole.stdout and "also counts $3.00" in whole.stdout
    assert json.loads((run / "benchmark.json").read_text())["spent_usd"] == 7


def test_a_rejected_request_counts_against_a_system_only_if_it_was_too_long(mined):
    def rejection(message):
        return {"status": 400, "error": {"type": "invalid_request_error", "message": message}, "repeat": True}

    key, run = {"MODEL_KEY": "made-up-model-key"}, mined.folder / "rejected"
    with ScriptedModel([{"shell": "true"}, rejection("unknown field")], token=key["MODEL_KEY"]) as model:
        engine = {"name": "claude", "model": "sonnet", "base_url": model.url, "api_key_env": "MODEL_KEY"}
        plan = mined.plan("rejected", {"model": {"engine": engine}}, tasks=only(mined, "add"), kinds=["unaided"])
        compare = ("compare", plan, "--out", run, "--budget", "50")
        stopped = mined(*compare, env=key, expect=1).stderr
        assert "unknown field" in stopped and "does not count" in stopped

        model.put_first(rejection("prompt is too long: 300000 tokens > 200000 maximum"))
        model.put_first({"shell": "true"})
        mined(*compare, env=key, expect=0)
    assert [row["outcome"]["resolved"] for row in rows_of(run).values()] == [False]


def test_a_lock_is_refused_once_its_inputs_or_the_repository_s_settings_change(mined):
    (mined.folder / "brief.md").write_text("Look at sums.")
    plan = mined.plan("frozen", {"briefed": {"brief": "brief.md", **scripted("cat")}}, tasks=only(mined, "add"))
    lock, config = mined.folder / "frozen", mined.checkout / "touchstone.toml"
    mined("freeze", plan, "--out", lock, expect=0)
    (brief,), original = lock.glob("inputs/brief-*"), config.read_text()

    def refusal():
        return mined("run", lock, "--out", lock, "--json", expect=1).json()["problems"][0]["code"]

    config.write_text(original.replace("proof_runs = 1", "proof_runs = 2"))
    try:
        assert refusal() == "settings_changed"
    finally:
        config.write_text(original)
    brief.write_text("Look elsewhere.")
    assert refusal() == "inputs_changed"
    brief.write_text("Look at sums.")
    mined("run", lock, "--out", lock, expect=0)
    described, unaided = (trace_of(lock, row)["transcripts"][0]["text"] for row in rows_of(lock).values())
    assert "Look at sums." in unaided and "Look at sums." not in described and "Fix the sum" in described


def test_faults_in_a_system_or_a_task_have_a_line_and_a_code(mined):
    task = json.dumps(mined.tasks()[0])
    (mined.folder / "bad.jsonl").write_bytes(f'\ufeff{task}\r\n\r\n{task}\r\n{{"id": "x"\r\n'.encode())

    def faults(plan):
        found = mined("validate", plan, "--json", expect=1).json()["problems"]
        return [(each["code"], each["path"].rpartition("/")[2], each["line"]) for each in found]

    assert faults(mined.plan("bad", {"one": {}}, tasks="bad.jsonl")) == [
        ("task_duplicate", "bad.jsonl", 3),
        ("task_error", "bad.jsonl", 4),
    ]
    assert faults(mined.plan("bad", {"one": {"modle": "x"}})) == [("system_error", "bad.yaml", 7)]
    assert faults(mined.plan("bad", {"one": {"engine": "clod"}})) == [("system_error", "bad.yaml", 6)]
    assert faults(mined.plan("bad", {"one": {"model": "opus"}})) == [("system_error", "bad.yaml", 6)]


def test_swe_bench_instances_become_tasks_of_a_fleet_s_member(mined, tmp_path):
    commit = mined.commits["triple"]
    instance = {
        "instance_id": "acme__app-7",
        "repo": "acme/app",
        "base_commit": git(mined.checkout, "rev-parse", f"{commit}^"),
        "problem_statement": "Add triple(a).",
        "patch": git(mined.checkout, "show", "--format=", commit),
        "test_patch": git(mined.checkout, "show", "--format=", commit, "--", "tests"),
        "FAIL_TO_PASS": json.dumps(["tests/test_app.py::Case::test_3"]),
        "hints_text": "It is a * 3.",
    }
    elsewhere = {**instance, "instance_id": "other__lib-1", "repo": "other/lib", "base_commit": "1" * 40}
    (tmp_path / "instances.json").write_text(json.dumps([instance, elsewhere], indent=2))
    member = {"path": str(mined.checkout)}
    project = {
        "version": 1,
        "name": "acme",
        "defaults": {"forge": {"provider": "local"}},
        "member": {"acme/app": member},
    }
    (tmp_path / "touchstone-project.toml").write_text(tomlkit.dumps(project))

    done = mined.touchstone("eval", "mine", "--swe-bench", "instances.json", cwd=tmp_path, expect=0)

    assert "other/lib" in done.stderr
    (task,) = map(json.loads, (tmp_path / "evaluation/tasks.jsonl").read_text().splitlines())
    assert (task["repository"], task["kinds"], task["description"]) == ("acme/app", ["described"], "Add triple(a).")
    fix = f"printf '\\n\\ndef triple(a):\\n    return 3 * a\\n' >> app.py; {answer(FINDING)}"
    plan = tmp_path / "evaluation/plan.yaml"
    plan.write_text(plan.read_text().replace("params: {}", f"params: {json.dumps(scripted(fix))}"))
    result = mined.touchstone("eval", "compare", "--json", cwd=tmp_path, expect=0).json()["result"]
    assert result["comparison"]["systems"][0]["resolved"]["k"] == 1
