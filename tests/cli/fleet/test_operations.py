"""Seeing and steering members, with plain containers that hold the files a member would."""

import json
import signal
import uuid
from datetime import UTC, datetime

import pytest

from touchstone.core.errors import UsageError
from touchstone.core.reporting.report import Report
from touchstone.fleet.names import container_name
from touchstone.fleet.operations.commands import whole_lines
from touchstone.fleet.operations.roster import member_slugs
from touchstone.fleet.operations.survey import Observations, assess_member
from touchstone.fleet.operations.views import FleetViews
from touchstone.system.container_health import TROUBLE_FILE, record_supervisor

NOW = datetime.now(UTC)
RUN = {
    "loop": "code",
    "started_at": NOW.isoformat(),
    "finished_at": NOW.isoformat(),
    "outcome": "no_change",
    "reason": "nothing\x1b[2J-found",
    "detail": "",
    "finding": None,
}
TALLY = {"day": NOW.date().isoformat(), "loop": "code", "engine": "claude", "tokens": 900, "cost_usd": 1.5}
REPORT = {
    "repository": "app",
    "written_at": NOW.isoformat(),
    "loops": [{"name": "code", "next_due": "2999-01-02T04:00:00Z", "paused": False, "failing": False, "last_run": RUN}],
    "runs": [RUN],
    "findings": [],
    "tallies": [TALLY],
}
RUNNING = {"Status": "running", "ExitCode": 0, "OOMKilled": False}


def write_project(folder, slugs):
    """With no checkout, and a setting that `sync` would refuse."""
    file = folder / "touchstone-project.toml"
    file.write_text("".join(f'[member."{slug}"]\npath = "absent"\nshedule = 1\n' for slug in slugs))
    return file


def report_with(**changes):
    return f"printf %s '{json.dumps(REPORT | changes)}' > report.json"


DAMAGE = {
    "cut": ("printf '{\"loops\": [' > report.json", "Invalid JSON"),
    "endless-cost": (report_with(tallies=[TALLY | {"cost_usd": float("inf")}]), "tallies.0.cost_usd"),
    "no-zone": (report_with(written_at="2026-01-01T00:00:00"), "written_at"),
    "newer": (report_with(version=2), "another version"),
    "huge": ("truncate -s 20M report.json", "larger than 8 MiB"),
    "link": ("ln -s supervisor.json report.json", "not an ordinary file"),
    "health": (f"{report_with()}; echo [] > {TROUBLE_FILE}", f"{TROUBLE_FILE} is damaged"),
}


@pytest.fixture(scope="module")
def owner(docker):
    """Has a member for each kind of damage, and one that is whole."""
    owner = f"t{uuid.uuid4().hex[:8]}"
    scripts = {"whole": report_with()} | {name: script for name, (script, _) in DAMAGE.items()}
    names = {name: container_name(f"{owner}/{name}") for name in scripts}
    try:
        for name, script in scripts.items():
            start = ("run", "--detach", "--network=none", "--name", names[name], "--workdir=/state")
            docker(*start, docker.env["TOUCHSTONE_BASE_IMAGE"], "sh", "-c", f"echo I am {name}; exec sleep infinity")
            docker("exec", names[name], "sh", "-c", script)
        yield owner
    finally:
        docker("rm", "--force", *names.values(), check=False)


@pytest.fixture
def fleet(owner, docker, touchstone):
    write_project(touchstone.home, [f"{owner}/{name}" for name in ("whole", "cut", "gone")])
    return lambda *args, expect: touchstone("fleet", *args, env=docker.env, expect=expect)


def test_each_kind_of_damage_is_named_and_hides_no_other_member(owner, tmp_path):
    project = write_project(tmp_path, [f"{owner}/{name}" for name in ("whole", *DAMAGE)])

    views = {view.name.partition("/")[2]: view for view in FleetViews(project).overview().members}

    assert (views["whole"].health, views["whole"].problems) == ("healthy", ())
    for name, (_, words) in DAMAGE.items():
        assert views[name].health == "unknown" and words in views[name].problems[0], views[name]
    assert views["health"].report == views["whole"].report == Report.model_validate(REPORT)


def test_status_shows_what_it_can_and_fails_for_the_rest(fleet, owner):
    lines = [" ".join(line.split()) for line in fleet("status", expect=1).stdout.splitlines()]

    assert lines[1:4] == [
        f"{owner}/cut unknown ? ? ? ?",
        f"{owner}/gone missing ? ? ? ?",
        f"{owner}/whole healthy code: no_change (nothing-found) 2999-01-02 04:00 0 $1.50",
    ]
    assert f"{owner}/gone: " in lines[6] and "`docker compose up -d`" in lines[6]
    assert fleet("status", "--json", "--member", "*/WHOLE", expect=0).json()["ok"]


def test_usage_says_whom_it_could_not_count(fleet, owner):
    result = fleet("usage", "--json", expect=1)

    assert (result.json()["total"]["tokens"], result.json()["unread"]) == (900, [f"{owner}/cut", f"{owner}/gone"])
    assert f"no report from {owner}/cut: /state/report.json is damaged" in result.stderr


def test_doctor_fails_a_member_that_gives_no_answer(fleet):
    _, gone, whole = (member["checks"] for member in fleet("doctor", "--json", expect=1).json()["members"])

    assert [(check["level"], check["summary"]) for check in gone] == [("FAIL", "it has no container")]
    assert whole[0]["level"] == "FAIL" and "no readable answer" in whole[0]["summary"]


def test_logs_name_their_member_and_go_on_past_a_missing_one(fleet, owner):
    result = fleet("logs", expect=1)

    assert result.stdout == f"{owner}/cut   | I am cut\n{owner}/whole | I am whole\n"
    assert f"{owner}/gone: it has no container" in result.stderr


def test_several_logs_are_followed_until_an_interruption(owner, docker, touchstone):
    write_project(touchstone.home, [f"{owner}/link", f"{owner}/huge"])
    with touchstone.start("fleet", "logs", "--follow", "--json", env=docker.env) as child:
        try:
            assert {json.loads(child.stdout.readline())["line"] for _ in range(2)} == {"I am link", "I am huge"}
            docker("exec", container_name(f"{owner}/link"), "sh", "-c", "echo later > /proc/1/fd/2")
            assert json.loads(child.stdout.readline()) == {"member": f"{owner}/link", "line": "later"}
        finally:
            child.send_signal(signal.SIGINT)
        assert (child.wait(), child.stderr.read()) == (130, "")


def test_without_docker_every_member_is_listed_and_the_cause_is_said_once(touchstone, tmp_path):
    write_project(touchstone.home, [f"acme/app{number}" for number in range(5)])

    result = touchstone("fleet", "status", env={"DOCKER_HOST": f"unix://{tmp_path}/none"}, expect=1)

    assert result.stdout.count("Docker cannot be reached") == 1
    assert "acme/app4" in result.stdout and result.stdout.endswith("5 unknown.\n")


def test_a_run_must_be_told_where_to_spend(touchstone):
    assert "--member OWNER/NAME or --all" in touchstone("fleet", "run", "code", expect=2).stderr


def test_a_filter_that_matches_nothing_is_refused(tmp_path):
    project = write_project(tmp_path, ["acme/api", "acme/web", "other/api"])

    assert member_slugs(project, ["*/api", "Acme/API"]) == ["acme/api", "other/api"]
    with pytest.raises(UsageError, match='did you mean "acme/web"'):
        member_slugs(project, ["acme/api", "acme/wbe"])


def unhealthy(code, output):
    return RUNNING | {"Health": {"Status": "unhealthy", "Log": [{"ExitCode": code, "Output": output}]}}


@pytest.mark.parametrize(
    ("container", "supervisor", "reported", "health"),
    [
        (RUNNING, {"last_wake": None}, False, "starting"),
        (RUNNING, {"last_wake": "failed", "failed_wakes": 1}, False, "failing"),
        (RUNNING, {"last_wake": "done"}, False, "unknown"),
        (RUNNING, {"last_wake": "failed", "failed_wakes": 1}, True, "healthy"),
        (RUNNING, {"last_wake": "failed", "failed_wakes": 3}, True, "failing"),
        (RUNNING, {"last_wake": "refused"}, True, "failing"),
        (RUNNING, {"last_wake": "stuck"}, True, "stuck"),
        (unhealthy(1, "the supervisor is not reporting; is /state writable"), {}, True, "stuck"),
        (unhealthy(-1, "Health check exceeded timeout"), {}, True, "stuck"),
        (unhealthy(1, 'the loop "since-mended" keeps failing'), {}, True, "healthy"),
        (RUNNING | {"Status": "restarting"}, {}, True, "down"),
        (RUNNING | {"Status": "paused"}, {}, True, "down"),
    ],
)
def test_health_follows_the_evidence(container, supervisor, reported, health):
    view = assess_member("acme/app", Observations(container, supervisor, Report(**REPORT) if reported else None, []))

    assert (view.health, bool(view.problems)) == (health, health != "healthy")


def test_the_supervisor_keeps_a_record_of_trouble_only_while_it_lasts(tmp_path):
    record_supervisor(tmp_path, next_within=60, failed_wakes=1, last_wake="refused")
    assert json.loads((tmp_path / TROUBLE_FILE).read_text())["last_wake"] == "refused"

    record_supervisor(tmp_path, next_within=60, failed_wakes=0, last_wake="done")
    assert not (tmp_path / TROUBLE_FILE).exists()


def test_log_lines_are_joined_across_chunks_and_bounded():
    first, endless, last = whole_lines([b"caf\xc3", b"\xa9\n", *[b"x" * 50_000] * 9, b"\nend"])

    assert (first, len(endless), last) == ("café", 65_536, "end")


def test_another_fleets_member_is_refused_and_one_that_has_left_is_pointed_out(docker, touchstone):
    fleet, slug = f"t{uuid.uuid4().hex[:8]}", f"t{uuid.uuid4().hex[:8]}/app"
    labels = ("--label", f"touchstone.fleet={fleet}", "--label", f"touchstone.member={slug}")
    docker("run", "-d", "--name", container_name(slug), *labels, docker.env["TOUCHSTONE_BASE_IMAGE"], "sleep", "600")
    try:
        file = write_project(touchstone.home, [slug])
        assert f'belongs to the fleet "{fleet}"' in touchstone("fleet", "unpause", env=docker.env, expect=1).stderr

        file.write_text(f'name = "{fleet}"\n[member."{fleet}/other"]\n')
        assert f"{slug}: it has left the project file" in touchstone("fleet", "status", env=docker.env).stdout
    finally:
        docker("rm", "--force", container_name(slug))


def test_a_member_with_no_configuration_yet_can_be_paused(touchstone, tmp_path):
    member = {"TOUCHSTONE_CONTAINER": "1", "TOUCHSTONE_STATE": str(tmp_path), "TOUCHSTONE_FORGE_PROVIDER": "local"}

    touchstone("pause", env=member, expect=0)

    assert (tmp_path / "PAUSED").exists()
