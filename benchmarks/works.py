"""Each function builds a fixture, and returns the way to measure once on it."""

import json
import re
import subprocess
import time
from pathlib import Path

from benchmarks import fixtures
from benchmarks.subject import TIMEOUT_SECONDS, Measure, Sample, Subject


def idle_member(subject: Subject, name: str) -> Path:
    checkout = fixtures.member(subject, name, {"README.md": "An app.\n"})
    subject.call(checkout, "run-due")  # A new schedule is due at once.
    return checkout


def idle_wake(subject: Subject) -> Measure:
    checkout = idle_member(subject, "idle")
    return lambda: subject.time(checkout, "run-due", worked=lambda output: not output)


def supervisor(subject: Subject) -> Measure:
    checkout, log = idle_member(subject, "supervised"), subject.folder / "supervisor.log"
    command = [str(subject.executable.with_name("python")), "-P", "-m", "touchstone.container"]
    environment = subject.environment | {"TOUCHSTONE_STATE": f"{checkout}-state"}
    with (
        log.open("w") as stream,
        subprocess.Popen(command, cwd=checkout, env=environment, stdout=stream, stderr=stream) as process,
    ):
        try:
            _await_first_wake(process, log)
            status = Path(f"/proc/{process.pid}/status").read_text()
        finally:
            process.kill()
    resident = Sample(int(status.partition("VmRSS:")[2].split()[0]) / 1024)
    return lambda: resident


def _await_first_wake(process: subprocess.Popen[bytes], log: Path) -> None:
    deadline = time.monotonic() + TIMEOUT_SECONDS / 10
    while not re.search(r"exit\D{1,8}0", log.read_text()):
        if process.poll() is not None or time.monotonic() > deadline:
            raise SystemExit(f"the supervisor finished no wake:\n{log.read_text()}")
        time.sleep(0.05)
    time.sleep(0.2)


def compose(subject: Subject, size: int = 1000, *, synced: bool = False) -> Measure:
    folder = fixtures.fleet(subject, f"composed-{size}-{synced}", size, synced=synced)
    file = folder / "compose.yaml"

    def worked(_output: str) -> bool:
        services = set(re.findall(r"acme-app-\d+", file.read_text()))
        file.unlink()
        return len(services) == size

    return lambda: subject.time(folder, "sync", "--project", "project.toml", "--compose", file.name, worked=worked)


def check(subject: Subject, size: int = 1000) -> Measure:
    folder = fixtures.fleet(subject, f"checked-{size}", size)
    arguments = ("sync", "--project", "project.toml", "--check")
    return lambda: subject.time(folder, *arguments, code=3, worked=lambda output: output.count(": absent") == size)


def check_synced(subject: Subject, size: int = 1000) -> Measure:
    """The peer words its fragments differently, so having compared ours it finds each drifted."""
    folder = fixtures.fleet(subject, f"synced-{size}", size, synced=True)
    verdict, code = (": drifted", 3) if subject.is_peer else (": current", 0)
    arguments = ("sync", "--project", "project.toml", "--check")
    return lambda: subject.time(folder, *arguments, code=code, worked=lambda output: output.count(verdict) == size)


def detect(subject: Subject, size: int = 500) -> Measure:
    checkout = fixtures.monorepo(subject, size)

    def worked(output: str) -> bool:
        targets = json.loads(output)["targets"]
        return sum("react" in target["profiles"] for target in targets) == size

    return lambda: subject.time(checkout, "profile", "detect", "--json", worked=worked)


def rehearse(subject: Subject, other_files: int = 0) -> Measure:
    others = {f"lib/part_{number // 100}/file_{number}.py": f"N = {number}\n" for number in range(other_files)}
    checkout = fixtures.member(subject, f"rehearsed-{other_files}", fixtures.FAULTY_APP | others)
    return lambda: subject.time(checkout, "run", "code", "--dry-run", worked=lambda output: "rehearsed" in output)
