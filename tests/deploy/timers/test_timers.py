import os
import plistlib
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.forges.local_forge import LocalHost
from tests.support.member import APPROVES, FILES, FINDS_NOTHING, Member, answer

AWKWARD = """my 100%h $HOME "app" it's \\n"""
SYSTEMCTL = """#!/bin/sh
echo "$*" >> "$HOME/calls"
[ ! -e "$HOME/no-bus" ] || { echo "Failed to connect to bus" >&2; exit 1; }
case "$*" in
  *show*.timer) echo ActiveState=active ;;
  *show*.service) printf 'ActiveState=inactive\\nExecMainCode=1\\nExecMainStatus=3\\n' ;;
esac
"""
LAUNCHCTL = """#!/bin/sh
echo "$*" >> "$HOME/calls"
case $1 in
  print) [ -e "$HOME/loaded" ] && echo "last exit code = 3" ;;
  bootstrap) mkdir "$HOME/loaded" ;;
  bootout) rmdir "$HOME/loaded" ;;
esac
"""


@pytest.fixture
def member(tmp_path, touchstone):
    """Its checkout and its PATH are awkward, and the service managers are stand-ins."""
    programs = tmp_path / f"{AWKWARD} bin"
    programs.mkdir()
    for name, script in (("systemctl", SYSTEMCTL), ("launchctl", LAUNCHCTL)):
        (programs / name).write_text(script)
        (programs / name).chmod(0o755)
    touchstone.env["PATH"] = f"{programs}:{touchstone.env['PATH']}"
    found = Member(touchstone, LocalHost().create(tmp_path / "app", FILES, "main"), None)
    found.checkout = found.checkout.rename(tmp_path / AWKWARD)
    return found.configure(FINDS_NOTHING, APPROVES, state_dir=None)


def install(member, *flags, **options):
    return member("install-scheduler", "--json", *flags, expect=0, **options).json()


def changing_calls(member):
    """Since this was last asked."""
    record = member.touchstone.home / "calls"
    calls = record.read_text().splitlines() if record.exists() else []
    record.unlink(missing_ok=True)
    return [call.removeprefix("--user ") for call in calls if not re.match("print|--user show", call)]


def words(service, key):
    lines = re.findall(f"^{key}=(.*)", Path(service).read_text(), re.MULTILINE)
    return [re.sub("%(.)", r"\1", word) for line in lines for word in shlex.split(line)]


def test_systemd_accepts_the_units_and_reads_awkward_paths_as_meant(member, tmp_path):
    if not shutil.which("systemd-analyze"):
        pytest.skip("systemd-analyze is not installed")
    files = install(member, "--output", tmp_path / "units")["files"]

    def verify(level):
        env = {"HOME": str(tmp_path), "XDG_RUNTIME_DIR": str(tmp_path), "SYSTEMD_LOG_LEVEL": level}
        argv = [shutil.which("systemd-analyze"), "--user", "--man=no", "--generators=no", "verify", *files]
        done = subprocess.run(argv, env=env, capture_output=True, text=True, timeout=60, check=True)
        return done.stdout + done.stderr

    assert "touchstone" not in verify("info")
    understood = verify("debug")
    assert f"Environment: PATH={member.touchstone.env['PATH']}\n" in understood
    assert "100%h" in re.search("Command Line: .*run-due", understood)[0]
    assert "KillMode: mixed" in understood
    assert changing_calls(member) == []


def test_the_units_command_runs_a_wake_whose_agent_gets_no_secret(member, tmp_path):
    shell = {"XDG_STATE_HOME": str(tmp_path / "elsewhere")}
    installed = install(member, env=shell)
    secrets, service = Path(installed["secrets"]), installed["files"][0]
    secrets.write_text("export SOME_KEY='made-up-value'\r\n")
    neighbour = secrets.parent.with_name("note")
    neighbour.write_text("shared-note\n")
    finding = answer({"status": "none", "summary": "Saw made-up-value."})
    member.configure(f"cat {neighbour} {secrets}; env\n{finding}", sandbox={"readable_paths": ["~/.config"]})

    argv = [re.sub(r"\$(.)", r"\1", word) for word in words(service, "ExecStart")]
    env = dict(word.split("=", 1) for word in words(service, "Environment"))
    wake = subprocess.run(argv, env=env, cwd="/", capture_output=True, text=True, timeout=300)

    assert wake.returncode == 0, wake.stderr
    (member.state,) = (tmp_path / "elsewhere/touchstone").iterdir()
    assert "shared-note" in member.transcript()
    assert "SOME_KEY" not in member.transcript()
    status = member("status", "--json", env=shell).json()
    assert "Saw <redacted>" in status["last_runs"][0]["detail"]
    assert status["scheduler"]["installed"]


def test_a_timer_is_installed_once_and_removed_leaving_the_secrets(member):
    member.configure(forge={"provider": "github", "slug": "acme/app"})
    member.configure(engine={"name": "claude", "argv": None, "review_argv": None})
    shell = {"GH_TOKEN": "hunter22", "HTTPS_PROXY": "http://me:hunter22@127.0.0.1:9"}
    shell["PIP_INDEX_URL"] = "https://me:hunter22@packages.example.invalid/simple"
    first = install(member, env=shell)
    name, secrets = first["name"], Path(first["secrets"])
    assert changing_calls(member) == ["daemon-reload", f"enable --now {name}.timer"]
    assert re.findall(r"^(\w+)=$", secrets.read_text(), re.M) == [
        "ANTHROPIC_API_KEY",
        "GH_TOKEN",
        "HTTPS_PROXY",
        "PIP_INDEX_URL",
    ]
    assert secrets.stat().st_mode & 0o777 == 0o600
    assert not any("hunter22" in Path(file).read_text() for file in first["files"])
    assert "3" in words(first["files"][0], "SuccessExitStatus")

    secrets.write_text("GH_TOKEN=mine\n")
    assert install(member)["changed"] == []
    status = member("scheduler-status", "--json").json()
    assert (status["active"], status["current"], status["last_exit"]) == (True, True, 3)
    assert [problem["message"].split()[0] for problem in status["problems"]] == ["ANTHROPIC_API_KEY"]

    member.checkout = member.checkout.rename(member.checkout.with_name("moved"))
    changing_calls(member)
    member("uninstall-scheduler", expect=0)
    assert changing_calls(member)[:3] == [f"disable --now {name}.timer", f"stop {name}.service", "daemon-reload"]
    assert not any(map(os.path.exists, first["files"]))
    assert secrets.read_text() == "GH_TOKEN=mine\n"


def test_a_timer_gets_its_toolchains_from_the_shells_mirror_and_cache(member, tmp_path):
    shell = {"TOUCHSTONE_CONDA_FORGE_URL": "https://mirror.example.invalid/forge", "XDG_CACHE_HOME": str(tmp_path)}
    service = install(member, env=shell)["files"][0]
    assert {f"{name}={value}" for name, value in shell.items()} <= set(words(service, "Environment"))


def test_a_dry_run_and_a_silent_manager_leave_nothing_behind(member):
    assert "ExecStart=" in member("install-scheduler", "--dry-run", expect=0).stdout
    assert list(member.touchstone.home.iterdir()) == []
    (member.touchstone.home / "no-bus").touch()
    assert "Failed to connect to bus" in member("install-scheduler", expect=1).stderr
    assert not (member.touchstone.home / ".config").exists()


def test_a_unit_that_is_not_ours_is_left_alone(member):
    service, timer = map(Path, install(member, "--dry-run")["files"])
    timer.parent.mkdir(parents=True)
    timer.write_text("[Timer]\n")
    for command in ("install-scheduler", "uninstall-scheduler"):
        assert "did not generate" in member(command, expect=1).stderr
    assert (timer.read_text(), service.exists(), changing_calls(member)) == ("[Timer]\n", False, [])


def test_a_launch_agent_is_reloaded_only_when_it_changes_and_bounds_its_log(member):
    launchd = ("--scheduler", "launchd")
    installed = install(member, *launchd)
    (file,), target = installed["files"], f"gui/{os.getuid()}/{installed['name']}"
    loading = [f"enable {target}", f"bootstrap gui/{os.getuid()} {file}"]
    install(member, *launchd)
    assert changing_calls(member) == loading
    install(member, *launchd, env={"TZ": "Asia/Tokyo"})
    assert changing_calls(member) == [f"bootout {target}", *loading]

    agent = plistlib.loads(Path(file).read_bytes())
    assert str(member.checkout / "touchstone.toml") in agent["ProgramArguments"]
    log = Path(agent["StandardErrorPath"])
    log.write_bytes(b"x" * 1_000_001)
    Path(installed["secrets"]).chmod(0o644)
    wake = subprocess.run(agent["ProgramArguments"], env=agent["EnvironmentVariables"], capture_output=True, timeout=60)
    assert (wake.returncode, b"chmod 600" in wake.stderr) == (78, True)
    assert [each.name for each in log.parent.iterdir()] == [f"{log.name}.1"]

    member("uninstall-scheduler", *launchd, expect=0)
    assert (changing_calls(member), Path(file).exists()) == ([f"bootout {target}"], False)


@pytest.mark.parametrize("scheduler", ["systemd", "launchd"])
def test_a_timer_and_its_secrets_are_still_found_after_the_slug_changes(member, scheduler):
    member.configure(forge={"provider": "github", "slug": "acme/app"})
    before = install(member, "--scheduler", scheduler)
    member.configure(forge={"slug": "acme/shop"})

    after = install(member, "--scheduler", scheduler)
    member("uninstall-scheduler", "--scheduler", scheduler, expect=0)

    assert (after["files"], after["secrets"]) == (before["files"], before["secrets"])
    assert not any(map(os.path.exists, before["files"]))


def test_a_log_that_cron_made_becomes_private(member, tmp_path):
    log = tmp_path / "wakes.log"
    log.touch()
    log.chmod(0o644)

    member("run-due", "--rotate-log", log, expect=0)

    assert log.stat().st_mode & 0o777 == 0o600
