"""However an engine ends, and in whichever phase, the calls and the money stay within their limits."""

import os
import signal
import subprocess
import threading
from contextlib import suppress

import pytest

from tests.support.agents.scripted_model import ScriptedModel
from tests.support.member import APPROVES, FINDING, FINDS_NOTHING, FIX, answer, gates, proposes
from tests.support.waiting import wait_until

HOURS = [f"2031-03-03T{hour:02}:00:00+00:00" for hour in (4, 6, 8, 10, 12, 14)]
SIGNALS = {"SIGTERM": signal.SIGTERM, "SIGKILL": signal.SIGKILL}
PLAN = answer({"outcome": "planned", "artifact": "# Goal\na\n# Steps\nb\n# Risks\nc\n# Tests\nd"})
# The most starts of each phase: a slot's three tries, a pull request's two follow-ups, and one for each approval.
MOST = {"audit": 3, "repair": 3, "review": 3, "plan": 3, "implement": 1, "follow-up": 2}


def wake(member, at, ending, has_begun):
    """One wake, which gets the signal once `has_begun()` says that the engine is at work."""
    with member.start("run-due", at=at) as runner:
        if ending in SIGNALS:
            wait_until(lambda: has_begun() or runner.poll() is not None)
            runner.send_signal(SIGNALS[ending])
        runner.communicate()


@pytest.fixture
def small_disk(tmp_path):
    folder = tmp_path / "state"
    folder.mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=6m,mode=700", "tmpfs", folder], capture_output=True
    ).returncode:
        pytest.skip("a tmpfs cannot be mounted here")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


def member_ending_in(make_member, phase, end):
    """A member whose next wake reaches `phase`, where its engine does `end`."""
    in_phase = 'if [ "$TOUCHSTONE_PHASE" = {} ]; then {}; exit; fi\n'.format
    member = make_member(sandbox={"mode": "none"})
    if phase == "follow-up":
        member("run-due", at=HOURS[0], expect=0)
        member.repository.set_check("lint", member.only_pull_request().branch, "failure")
        return member.configure(end, forge={"reap_after_hours": 1000})
    if phase in ("plan", "implement"):
        member.configure(in_phase(phase, end) + PLAN, loop={"code": {"pipeline": "builtin:plan"}})
        return member
    sound_gate = {"target": {"app": gates("grep -q 'a - b' app.py")}} if phase == "repair" else {}
    return member.configure(in_phase(phase, end) + proposes(), in_phase(phase, end) + APPROVES, **sound_gate)


def pytest_generate_tests(metafunc):
    """Without `--exhaustive`, each ending meets half of the phases."""
    if metafunc.function is test_every_start_of_an_engine_uses_a_try:
        endings, stride = (
            ["exit", "timeout", "SIGTERM", "SIGKILL", "full disk"],
            1 if metafunc.config.option.exhaustive else 2,
        )
        pairs = [(ending, phase) for at, ending in enumerate(endings) for phase in list(MOST)[at % stride :: stride]]
        metafunc.parametrize(("ending", "phase"), pairs)


def test_every_start_of_an_engine_uses_a_try(make_member, tmp_path, request, ending, phase):
    log, filler = tmp_path / "starts", tmp_path / "state/filler"
    if ending == "full disk":
        request.getfixturevalue("small_disk")
    log.touch()
    how = {"exit": "exit 9", "full disk": f"cat /dev/zero > {filler}"}.get(ending, "exec sleep 300")
    member = member_ending_in(make_member, phase, f"echo $$ >> {log}; {how}")
    if phase == "implement":
        member("run-due", at=HOURS[0], expect=3)
    member.configure(engine={"timeout_seconds": 2 if ending == "timeout" else 600})

    def starts():
        return log.read_text().split()

    if phase == "implement":
        (paused,) = member.status()["findings"]
        with member.start("resume", paused["id"], "approve", at=HOURS[0]) as runner:
            if ending in SIGNALS:
                wait_until(starts)
                runner.send_signal(SIGNALS[ending])
            runner.wait()
    for at in HOURS[1:]:
        filler.unlink(missing_ok=True)
        before = len(starts())
        wake(member, at, ending, lambda before=before: len(starts()) > before)
    for engine in starts() if ending == "SIGKILL" else ():
        with suppress(ProcessLookupError):
            os.kill(int(engine), signal.SIGKILL)

    assert 1 <= len(starts()) <= MOST[phase]


class CostlyModel(ScriptedModel):
    """Charges a dollar for the first reply of each call in `phase`, and then does as `then` says."""

    def __init__(self, phase, then):
        super().__init__([])
        self.phase, self.then, self.dollars, self.waiting = phase, then, 0, threading.Event()

    def next_step(self):
        body = self.requests[-1]["body"]
        phase = "review" if "verdict" in str(body.get("tools")) else "audit"
        is_first = "tool_result" not in str(body["messages"])
        if phase != self.phase:
            step = {"shell": FIX} if is_first else {"final": FINDING}
            return step | {"usage": [0, 0, 0]}, len(self.requests)
        if is_first:
            self.dollars += 1
            return {"shell": "true", "usage": [1000, 0, 0]}, len(self.requests)
        self.waiting.set()
        return self.then, len(self.requests)


@pytest.mark.parametrize(
    ("ending", "phase"),
    [("exit", "audit"), ("timeout", "review"), ("SIGTERM", "audit"), ("SIGKILL", "audit"), ("SIGKILL", "review")],
)
def test_the_money_stays_within_the_budget(make_member, ending, phase):
    never = threading.Event()
    refused = {"status": 400, "error": {"type": "invalid_request_error", "message": "no"}}
    with CostlyModel(
        phase, refused if ending == "exit" else {"text": "Hm.", "usage": [0, 0, 0], "hold": never}
    ) as model:
        member = make_member(loop={"code": {"schedule": "hourly"}}, budget={"daily_usd": 2})
        limits = {"audit": 1.5, "review": 1.5, "prices": {"input": 1000, "output": 0.001}}
        member.use_model("claude", model, budget=limits, timeout_seconds=20 if ending == "timeout" else 600)
        for at in HOURS[:4]:
            model.waiting.clear()
            wake(member, at, ending, model.waiting.is_set)
        never.set()

    assert (model.dollars, member.last_run()[1]) == (2, "budget-spent")
    # A call that was killed stays booked at its cap.
    booked = member("usage", "--json", at=HOURS[4]).json()["total"]["cost_usd"]
    assert booked == pytest.approx(2.5 if ending == "SIGKILL" else 2, abs=0.01)


def test_with_no_budget_set_a_repository_stops_at_twenty_dollars_a_day_and_a_hundred_a_month(make_member):
    nothing = {"final": {"status": "none", "summary": "Fine."}, "usage": [19_999, 0, 0], "repeat": True}
    with ScriptedModel([nothing]) as model:
        member = make_member().use_model("claude", model, budget={"prices": {"input": 1000, "output": 0.001}})
        member("run", "code", at=HOURS[0], expect=0)
        member("run", "code", at=HOURS[1])
        assert "daily budget is spent" in member("run", "code", at=HOURS[2], expect=3).stdout
        for day in (4, 5, 6, 7):
            member("run", "code", at=f"2031-03-0{day}T09:00:00+00:00")
        assert "monthly budget is spent" in member("run", "code", at="2031-03-09T09:00:00+00:00", expect=3).stdout


@pytest.mark.parametrize("state_is_lost", [False, True])
def test_a_wake_by_a_clock_far_ahead_stops_nothing(make_member, state_is_lost):
    member = make_member(FINDS_NOTHING, loop={"code": {"skip_when_covered": False, "schedule": "weekly@TUE,05:00"}})
    member("run-due", at="2038-01-19T03:00:00+00:00", expect=0)
    if state_is_lost:
        member.configure(state_dir=str(member.state.with_name("another")))

    assert "nothing-found" in member("run-due", at=HOURS[0], expect=0).stdout
    assert member("run-due", at=HOURS[1], expect=0).stdout == ""


def test_a_cooldown_set_by_a_clock_far_ahead_does_not_last(make_member):
    limited = {"status": 429, "error": {"type": "rate_limit_error"}, "headers": {"retry-after": "99999999"}}
    with ScriptedModel([limited, {"final": {"status": "none", "summary": "Fine."}}]) as model:
        member = make_member().use_model("claude", model)
        assert "engine-rate-limited" in member("run-due", at="2033-01-01T09:00:00+00:00", expect=1).stdout

        assert "nothing-found" in member("run-due", at=HOURS[0], expect=0).stdout


def test_a_merge_counts_on_the_day_that_it_was_made(make_member):
    member = make_member()
    member("run-due", at="2020-01-06T09:00:00+00:00", expect=0)
    member.repository.merge(member.only_pull_request().number)
    member.configure(FINDS_NOTHING)("run-due", expect=0)

    total = member("usage", "--days", "2", "--json").json()["total"]
    assert (total["opened"], total["merged"]) == (0, 1)
