"""The supervisor as a real process, on a short clock, around small programs that stand for `run-due`."""

import fcntl
import json
import os
import signal
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.waiting import wait_until
from touchstone.deploy.compose.supervisor import first_wake_in, next_wake_in
from touchstone.system import container_health

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="the supervisor runs only on Linux")

DRIVER = """
import json, sys
from pathlib import Path
from touchstone.deploy.compose.supervisor import Supervisor
supervisor = Supervisor(json.loads(sys.argv[1]), Path.cwd(), 0.05, "acme/app")
vars(supervisor).update(json.loads(sys.argv[2]))
supervisor.serve()
"""
QUICK = {"poll_seconds": 0.05, "overdue_seconds": 0}


def module(state, *args, **env):
    return subprocess.run(
        [sys.executable, "-m", "touchstone.container", *args],
        env={"TOUCHSTONE_STATE": str(state), **env},
        capture_output=True,
        text=True,
        timeout=60,
    )


@pytest.fixture
def supervise(tmp_path):
    started = []

    def start(script, program="/bin/sh", **timing):
        argv = [sys.executable, "-c", DRIVER, json.dumps([program, "-c", script]), json.dumps(timing)]
        started.append(subprocess.Popen(argv, cwd=tmp_path, stderr=subprocess.PIPE, text=True))
        return started[-1]

    yield start
    for supervisor in started:
        with supervisor:
            supervisor.terminate()


def wakes(supervisor, count):
    lines = (line for line in supervisor.stderr if "Z wake " in line)
    return [next(lines).split(" wake ")[1].split(";")[0].strip() for _ in range(count)]


def exits_then_waits(*codes):
    cases = "".join(f"{index}) exit {code};; " for index, code in enumerate(codes, start=1))
    return f"echo >>count; case $(wc -l <count) in {cases}*) touch waiting; exec sleep 600;; esac"


@linux_only
@pytest.mark.parametrize(
    ("codes", "verdict"),
    [
        ((1, 1), "healthy"),
        ((1, 1, 1), "the last 3 wakes failed"),
        ((1, 1, 1, 0), "healthy"),
        ((3, 3, 3), "healthy"),
        (
            (78,),
            "the last wake refused the configuration, or its proposal was not merged; `touchstone fleet logs` says "
            "which. Once that is put right, wait for the next wake or restart the container",
        ),
        ((78, 0), "healthy"),
    ],
)
def test_every_wake_is_logged_and_judged(supervise, tmp_path, codes, verdict):
    supervisor = supervise(exits_then_waits(*codes))
    words = {0: "done", 1: "failed", 3: "blocked", 78: "refused"}

    assert wakes(supervisor, len(codes)) == [f"{words[code]} (exit {code})" for code in codes]
    wait_until((tmp_path / "waiting").exists)
    checked = module(tmp_path, "health")
    assert (checked.stdout.strip(), checked.returncode) == (verdict, 0 if verdict == "healthy" else 1)


@linux_only
def test_it_survives_a_wake_that_cannot_start(supervise):
    assert all("could not start" in wake for wake in wakes(supervise("", program="/absent"), 2))


@linux_only
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_stop_reaches_the_wake_and_waits_for_its_cleanup(supervise, tmp_path, number):
    script = "trap 'sleep 0.2; touch cleaned; exit 143' TERM; touch waiting; while :; do sleep 0.05; done"
    supervisor = supervise(script)
    wait_until((tmp_path / "waiting").exists)

    supervisor.send_signal(number)

    assert supervisor.wait(60) == 0
    assert (tmp_path / "cleaned").exists()
    assert wakes(supervisor, 1) == ["interrupted (exit 143)"]


@linux_only
def test_a_wake_that_ignores_the_stop_is_killed(supervise, tmp_path):
    supervisor = supervise("trap '' TERM; touch waiting; exec sleep 600", stop_seconds=0.1)
    wait_until((tmp_path / "waiting").exists)

    supervisor.terminate()

    assert supervisor.wait(60) == 0
    assert wakes(supervisor, 1) == ["interrupted (signal 9)"]


@linux_only
def test_a_wake_past_its_own_deadline_is_ended_and_reported(supervise, tmp_path):
    first = "mkdir once 2>/dev/null && sleep 0.1 && echo '{\"busy_until\": 1}' >health.json"
    supervisor = supervise(f"{first} || touch waiting; exec sleep 600", **QUICK)

    assert wakes(supervisor, 1) == ["stuck (signal 15)"]
    wait_until((tmp_path / "waiting").exists)
    assert "the last wake was stuck" in module(tmp_path, "health").stdout


@linux_only
def test_a_silent_wake_is_ended_at_the_general_bound(supervise):
    assert wakes(supervise("exec sleep 600", unannounced_seconds=0.1, **QUICK), 1) == ["stuck (signal 15)"]


@pytest.mark.parametrize(
    ("written", "busy_until", "deadline"),
    [(1500, 9000, 9000), (500, 600, 1100), (1500, None, 1600), (1500, "soon", 1600)],
)
def test_only_the_present_wake_sets_its_deadline(tmp_path, written, busy_until, deadline):
    (tmp_path / "health.json").write_text(json.dumps({"busy_until": busy_until}))
    os.utime(tmp_path / "health.json", (written, written))

    assert container_health.wake_deadline(tmp_path, started=1000, unannounced_seconds=100) == deadline


@pytest.mark.parametrize(
    ("record", "verdict"),
    [('{"failing_loops": ["naming"]}', 'the loop "naming" keeps failing'), ("[", "healthy")],
)
def test_a_failing_loop_is_unhealthy_although_wakes_succeed(tmp_path, record, verdict):
    container_health.record_supervisor(tmp_path, next_within=600, failed_wakes=0, last_wake=None)
    (tmp_path / "health.json").write_text(record)

    assert module(tmp_path, "health").stdout.strip() == verdict


def test_a_supervisor_that_never_reported_or_fell_silent_is_unhealthy(tmp_path):
    assert module(tmp_path, "health").returncode == 1
    container_health.record_supervisor(tmp_path, next_within=-1, failed_wakes=0, last_wake=None)
    assert "not reporting" in module(tmp_path, "health").stdout


@pytest.mark.parametrize("value", ["59", "15m", "-900", "90.5", "99999999999999"])
def test_a_bad_interval_is_refused_by_name(tmp_path, value):
    done = module(tmp_path, TOUCHSTONE_CONTAINER_INTERVAL_SECONDS=value)

    assert done.returncode == 78
    assert f"TOUCHSTONE_CONTAINER_INTERVAL_SECONDS is '{value}'; set it to a whole number" in done.stderr


@given(st.text(), st.integers(60, 86_400), st.integers(0, 10**6))
def test_a_member_wakes_soon_and_then_keeps_its_place(slug, interval, later):
    now = 1_800_000_000
    one, other = (start + next_wake_in(slug, interval, start) for start in (now, now + later))

    assert 0 <= first_wake_in(slug, interval) <= 60
    assert now <= one <= now + interval
    assert (other - one) / interval == pytest.approx(round((other - one) / interval), abs=1e-6)


def test_similar_members_are_spread_over_the_interval():
    minutes = [next_wake_in(f"acme/app-{number}", 900, 0) // 60 for number in range(300)]

    assert len(set(minutes)) == 15
    assert max(map(minutes.count, minutes)) < 40


def test_the_supervisor_loads_nothing_heavy():
    code = "import sys, touchstone.container; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()

    assert not {"pydantic", "dataclasses", "subprocess", "logging", "hashlib", "argparse"} & set(loaded)


@linux_only
def test_a_wake_waits_for_a_command_that_holds_the_lock(supervise, tmp_path):
    with (tmp_path / "runner.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        supervisor = supervise("flock --nonblock runner.lock true", **QUICK, interval=15)
        record = tmp_path / container_health.SUPERVISOR_FILE
        # It records its health before each pause: one for its first wake, and then one for each look at the lock.
        stamps = set()
        wait_until(lambda: record.exists() and (stamps.add(record.stat().st_mtime_ns) or len(stamps) > 3))

    assert wakes(supervisor, 1) == ["done (exit 0)"]
