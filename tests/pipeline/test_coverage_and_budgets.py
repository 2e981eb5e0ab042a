"""No model call that cannot pay for itself."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.support.agents.scripted_model import ScriptedModel
from tests.support.member import FINDS_NOTHING, SHELL, proposes
from touchstone.app.repository import open_repository
from touchstone.app.worker import open_worker
from touchstone.system import clock
from touchstone.worker.wake import wake

NOTHING = {"final": {"status": "none", "summary": "Fine."}}
HOURLY = {"code": {"schedule": "hourly"}}
AT = "2027-03-{}:00Z".format


def focus_of(request):
    return (
        str(request["body"])
        .partition("## Start here")[2]
        .partition("```text\\n")[2]
        .partition("\\n```")[0]
        .split("\\n")
    )


def test_hourly_wakes_stop_calling_the_model_once_all_is_covered(make_member, monkeypatch, exhaustive):
    hours = 24 * (30 if exhaustive else 3)
    files = {f"src/m{number:02}.py": f"x = {number}\n" for number in range(88)} | {"logo.png": "", "uv.lock": ""}
    batches = ("src/m[0-3]*", "src/m[4-7]*", "app.py src/m8*", "src/m50.py")
    with ScriptedModel([step for paths in batches for step in ({"shell": f"cat {paths}"}, NOTHING)]) as model:
        member = make_member(files=files, loop=HOURLY).use_model("codex", model)
        monkeypatch.setenv("MODEL_KEY", member.env["MODEL_KEY"])
        repository, start = open_repository(member.checkout / "touchstone.toml"), datetime(2027, 3, 1, tzinfo=UTC)

        def wake_for(hours):
            with open_worker(repository) as worker:
                for hour in hours:
                    monkeypatch.setattr(clock, "now", lambda hour=hour: start + timedelta(hours=hour))
                    yield from (result.reason for result in wake(worker))

        assert list(wake_for(range(hours))) == ["nothing-found"] * 3 + ["covered"] * (hours - 3)
        assert sorted(path for request in model.requests[::2] for path in focus_of(request)) == sorted(
            ["app.py", *(path for path in files if path.startswith("src/"))]
        )
        assert member.status()["loops"][0]["coverage"] == {"files": 89, "audited": 89}

        member.repository.push({"logo.png": "new", "README.md": "New.\n"})
        assert list(wake_for([720])) == ["covered"]
        member.repository.push({"src/m50.py": "x = 1\n"})
        assert list(wake_for([721, 722])) == ["nothing-found", "covered"]
        assert focus_of(model.requests[6]) == ["src/m50.py"]


def test_a_covered_loop_still_runs_by_hand_or_for_a_new_brief_or_attachment(make_member):
    member = make_member(FINDS_NOTHING, loop=HOURLY)
    attachment = [{"heading": "News", "command": ["echo", "one"]}]

    def audited(hour, **loop):
        member.configure(loop={"code": loop})("run-due", at=AT(f"01T{hour:02}:05"), expect=0)
        return member.last_run()[1] != "covered"

    assert [audited(1), audited(2), audited(3, brief="builtin:naming")] == [True, False, True]
    assert [audited(4, attachment=attachment), audited(5)] == [True, False]
    member.repository.push({"README.md": "A fixer may be about any file.\n"})
    assert [audited(6), audited(7)] == [True, False]
    assert "nothing-found" in member("run", "code", expect=0).stdout


@pytest.mark.parametrize("engine", ["claude", "codex"])
def test_a_runaway_agent_stops_within_one_reply_of_the_days_budget_and_none_starts_after(make_member, engine):
    with ScriptedModel([{"shell": "true", "usage": [1000, 0, 0], "repeat": True}]) as model:
        member = make_member(loop=HOURLY, budget={"daily_tokens": 3500}).use_model(engine, model)

        assert "budget-exceeded" in member("run-due", at=AT("01T09:05"), expect=1).stdout
        assert "the daily budget is spent" in member("run-due", at=AT("01T10:05"), expect=3).stdout
        assert len(model.requests) == 4

        member.configure(budget={"monthly_tokens": 5000})("run-due", at=AT("02T00:05"), expect=1)
        assert "the monthly budget is spent" in member("run", "code", at=AT("31T23:00"), expect=3).stdout
        assert len(model.requests) == 5


def test_a_member_cannot_raise_its_share(make_member):
    assert "only the fleet" in make_member(budget={"fleet_share_usd": 999})("run", "code", expect=78).stderr


@pytest.mark.parametrize(("repair", "code"), [("sed -i.bak 's/a \\* b/a + b/' app.py", 0), ("echo x >> README.md", 3)])
def test_a_failed_gate_gives_the_agent_one_chance_to_repair(make_member, repair, code):
    gate = {"argv": ["sh", "-c", "grep -q 'a [+-] b' app.py || ! echo wrong-$((6 * 7))"], "enabled": True, **SHELL}
    agent = proposes(f"if grep -q wrong-42; then {repair}; else sed -i.bak 's/a - b/a * b/' app.py; fi")
    member = make_member(agent, target={"app": {"path": ".", "validation": [gate]}})

    member("run", "code", expect=code)

    assert member.query("SELECT phase FROM usage ORDER BY rowid") == [("audit",), ("repair",)] + [("review",)] * (
        code == 0
    )
    assert [("a + b" in member.show(pull)) for pull in member.pull_requests()] == [True] * (code == 0)
