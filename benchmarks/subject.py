"""One executable under measurement, in a folder and an environment of its own."""

import resource
import subprocess
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

TIMEOUT_SECONDS = 300


@dataclass(frozen=True)
class Sample:
    value: float
    cpu_ms: float | None = None


Measure = Callable[[], Sample]


@dataclass(frozen=True)
class Subject:
    executable: Path
    folder: Path
    is_peer: bool = False
    variables: Mapping[str, str] = field(default_factory=dict)

    @property
    def environment(self) -> dict[str, str]:
        return {
            "HOME": str(self.folder / "home"),
            "PATH": f"{self.folder / 'bin'}:/usr/local/bin:/usr/bin:/bin",
            "LANG": "C.UTF-8",
            "GIT_ALLOW_PROTOCOL": "file",
            **self.variables,
        }

    def call(self, cwd: Path, *arguments: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [self.executable, *arguments],
            cwd=cwd,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=TIMEOUT_SECONDS,
        )

    def time(self, cwd: Path, *arguments: str, worked: Callable[[str], bool], code: int = 0) -> Sample:
        """`worked` judges the standard output. A command that did not do its work ends the benchmark."""
        cpu, started = _children_cpu(), time.perf_counter()
        done = self.call(cwd, *arguments)
        sample = Sample((time.perf_counter() - started) * 1000, (_children_cpu() - cpu) * 1000)
        if done.returncode != code or not worked(done.stdout):
            said = f"{done.stdout[-1000:]}{done.stderr[-1000:]}"
            raise SystemExit(f"{done.args} did not do its work (exit {done.returncode}):\n{said}")
        return sample


def _children_cpu() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime
