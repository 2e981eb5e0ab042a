"""Replays real fixes through the `touchstone` command, and counts those that are not ready and proven."""

import argparse
import itertools
import json
import os
import re
import resource
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

TIMEOUT_SECONDS = 1800
SHARED_BETWEEN_COMMITS = ("installed-dependencies", "toolchains")
BUILD_CACHES = ("cache", "spare/cache")
REVIEWER = """echo '{"verdict": "approve", "reason": "Every replayed fix is approved."}' > "$TOUCHSTONE_RESULT"\n"""
TESTS, TEST_SCRIPT = "application-test", "test-script"
# The runner checks whitespace itself, and builds are off by default.
NOT_TIMED = ("source-read", "application-build")
PACKAGE_MANAGERS = {"npm": "npm", "npx": "npm", "pnpm": "pnpm", "yarn": "yarn"}
Json = dict[str, Any]


class Fix(NamedTuple):
    repository: str
    commit: str


class ReplayError(Exception):
    """The fix could not be replayed."""


def git(folder: Path, *arguments: str | Path) -> bytes:
    done = subprocess.run(["git", "-C", folder, *arguments], capture_output=True, timeout=TIMEOUT_SECONDS)
    if done.returncode:
        raise ReplayError(f"git {arguments[0]} failed in {folder}: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout


def read_list(path: Path) -> Iterator[Fix]:
    """Each line is a repository and its commits."""
    for line in path.read_text(encoding="utf-8-sig").splitlines():
        if words := line.partition("#")[0].split():
            yield from (Fix(words[0], commit) for commit in words[1:])


def clone_of(repository: str, clones: Path) -> Path:
    return clones.resolve() / repository.replace("/", "+")


@dataclass(frozen=True)
class Replay:
    """One fix. `folder` is the same for all of a repository's commits, so that they can share an install."""

    executable: Path
    clone: Path
    commit: str
    folder: Path
    checks: bool
    empty_cache: bool

    def result(self, timed_rounds: int) -> Json:
        """A round times the suite and the runs one after another, as a shared machine's speed drifts."""
        self._set_up()
        if not timed_rounds:
            return self._run_fix()
        rounds = []
        for number in range(timed_rounds):
            if number:
                self._set_up()
            gates, kept = self._time_gates(), self._run_fix()
            self._set_up()
            result = self._run_fix()
            rounds.append({"gates": gates, "kept": _summary(kept), "new": _summary(result)})
        return result | {"rounds": rounds}

    def _set_up(self) -> None:
        """A new forge and checkout at the commit's parent, with its tags, and a state with no history."""
        for entry in self.folder.glob("state/touchstone/*/*"):
            if entry.name not in SHARED_BETWEEN_COMMITS:
                shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
        for cache in BUILD_CACHES if self.empty_cache else ():
            for entry in self.folder.glob(f"state/touchstone/*/installed-dependencies/*/{cache}"):
                shutil.rmtree(entry)
        origin = self.folder / "origin.git"
        for old in (origin, self.folder / "checkout"):
            shutil.rmtree(old, ignore_errors=True)
        parent = git(self.clone, "rev-parse", "--verify", f"{self.commit}^").decode().strip()
        git(self.folder, "init", "--bare", "--initial-branch=main", origin)
        git(origin, "fetch", self.clone, f"{parent}:refs/heads/main")
        git(self.folder, "clone", origin, "checkout")
        (self.folder / "fix.patch").write_bytes(git(self.clone, "diff-tree", "--binary", parent, self.commit))
        (self.folder / "reviewer.sh").write_text(REVIEWER, encoding="utf-8")
        (self.folder / "engine.sh").touch()
        engine = shlex.join(["bash", str(self.folder / "engine.sh"), str(self.folder / "fix.patch")])
        reviewer = shlex.join(["bash", str(self.folder / "reviewer.sh")])
        answer = self._call(
            "init", "--non-interactive", "--engine=command", "--command", engine, "--review-command", reviewer
        )
        if not answer["ok"]:
            raise ReplayError(f"init failed: {_problems(answer)}")
        if not self.checks:
            with (self.folder / "checkout/touchstone.toml").open("a", encoding="utf-8") as configuration:
                configuration.write("\n[gates]\nchecks = false\n")

    def _run_fix(self) -> Json:
        subject = git(self.clone, "show", "--no-patch", "--format=%s", self.commit).decode().strip()[:70]
        texts = dict.fromkeys(("title", "commit_subject", "summary", "rationale"), subject)
        finding = shlex.quote(json.dumps({"status": "proposed", "risk": "low", **texts}))
        cpu, started = _children_cpu(), time.perf_counter()
        run = self._run(f'git apply --whitespace=nowarn "$1" && echo {finding} > "$TOUCHSTONE_RESULT"')
        seconds = {"wall": round(time.perf_counter() - started, 2), "cpu": round(_children_cpu() - cpu, 2)}
        return {"subject": subject, **self._outcome(run), "seconds": seconds}

    def _outcome(self, run: Json) -> Json:
        proposal = self.folder / "origin.git/touchstone/proposals/1.json"
        if not proposal.exists():
            return {"outcome": "blocked", "proof": None, "reason": f"{run['reason']}: {run['detail']}"}
        (finding,) = self._call("status")["findings"]
        body = json.loads(proposal.read_bytes())["body"].partition("<!-- touchstone")[0]
        return {
            "outcome": "draft" if finding["draft"] else "ready",
            "proof": finding["proof"],
            "reason": _section(body, "Proof").partition("\n\n")[0],
            "escalations": [line[2:] for line in _section(body, "Risk").splitlines() if line.startswith("- ")],
            "body": body,
        }

    def _time_gates(self) -> list[Json]:
        """An engine runs each gate once, as it has the installed dependencies, and answers with the times.

        This run also installs them, and leaves the base's results kept.
        """
        gates, script = [], ["TIMEFORMAT='%R %U %S'"]
        for folder, gate in self._timed_commands():
            gates.append({"argv": gate["argv"], "kind": gate["capability"]})
            variables = [f"{name}={value}" for name, value in gate.get("env", {}).items()]
            command = shlex.join(["env", "-C", folder, *variables, *gate["argv"]])
            script.append(f'times+=" $({{ time {command} >/dev/null 2>&1 </dev/null; }} 2>&1) $?"')
        script.append("git reset --hard --quiet && git clean --force -d --quiet")
        script.append("""printf '{"status": "none", "summary": "times:%s"}' "$times" > "$TOUCHSTONE_RESULT\"""")
        run = self._run("\n".join(script))
        numbers = re.findall(r"([\d.]+) ([\d.]+) ([\d.]+) (\d+)", run["detail"].partition("times:")[2])
        if len(numbers) != len(gates):
            raise ReplayError(f"the gates were not timed: {run['reason']}: {run['detail']}")
        return [
            gate | {"wall": float(wall), "cpu": round(float(user) + float(system), 2), "exit": int(code)}
            for gate, (wall, user, system, code) in zip(gates, numbers, strict=True)
        ]

    def _timed_commands(self) -> Iterator[tuple[str, Json]]:
        """Each gate with its folder, and a package's own test script, of which the test gate may be only a part."""
        for target in self._call("profile", "detect")["targets"]:
            for gate in target["validation"]:
                folder, program = f"{target['path']}/{gate['cwd']}", gate["argv"][0]
                if gate["enabled"] and gate["capability"] not in NOT_TIMED:
                    yield folder, gate
                if gate["capability"] == TESTS and program in PACKAGE_MANAGERS:
                    yield folder, {"argv": [PACKAGE_MANAGERS[program], "run", "test"], "capability": TEST_SCRIPT}

    def _run(self, script: str) -> Json:
        (self.folder / "engine.sh").write_text(f"{script}\n", encoding="utf-8")
        answer = self._call("run", "code")
        if not answer.get("runs"):
            raise ReplayError(f"the run did not start: {_problems(answer)}")
        return dict(answer["runs"][0])

    def _call(self, *arguments: str) -> Json:
        homes = {"XDG_STATE_HOME": self.folder / "state", "XDG_CACHE_HOME": self.folder.parent / "cache"}
        with (self.folder / f"{self.commit}.log").open("a", encoding="utf-8") as log:
            done = subprocess.run(
                [self.executable, *arguments, "--json"],
                cwd=self.folder / "checkout",
                env=os.environ | {name: str(path) for name, path in homes.items()},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                timeout=TIMEOUT_SECONDS,
            )
            log.write(done.stdout)
        if not done.stdout:
            raise ReplayError(f"{arguments[0]} printed nothing and exited {done.returncode}")
        return dict(json.loads(done.stdout))


def _summary(result: Json) -> Json:
    return {key: result[key] for key in ("outcome", "proof", "seconds")}


def _problems(answer: Json) -> str:
    return "; ".join(problem["message"] for problem in answer.get("problems", ()))


def _children_cpu() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def _section(body: str, heading: str) -> str:
    found = re.search(rf"(?ms)^#+ {heading}\b[^\n]*\n(.*?)(?=^#+ |\Z)", body)
    return found[1].strip() if found else ""


def is_false_alarm(result: Json) -> bool:
    return (result["outcome"], result["proof"]) != ("ready", "proven")


def describe(result: Json) -> Iterator[str]:
    cpu = f", {result['seconds']['cpu']:.0f} CPU s" if "seconds" in result else ""
    yield f"{result['repository']} {result['commit']}: {result['outcome']}, {result['proof'] or 'no proof'}{cpu}"
    yield from (f"    {line}" for line in (result["reason"], *result.get("escalations", ())))
    rounds = result.get("rounds", ())
    for clock in ("wall", "cpu") if rounds else ():
        suites = [_suite_seconds(each["gates"], clock) for each in rounds]
        kept, new = ([each[base]["seconds"][clock] for each in rounds] for base in ("kept", "new"))
        shares = [run / (4 * suite + 5) for run, suite in zip(new, suites, strict=True)]
        yield (
            f"    {clock}: suite {median(suites):.1f} s; run {median(kept):.1f} s with the base's results kept, and "
            f"{median(new):.1f} s on a new base, which is {median(shares):.0%} of the limit (at most {max(shares):.0%})"
        )
    endings = {(each[base]["outcome"], each[base]["proof"]) for each in rounds for base in ("kept", "new")}
    yield from (f"    once it was {a}, {b}" for a, b in endings - {(result["outcome"], result["proof"])})
    failed = {(shlex.join(gate["argv"]), gate["exit"]) for each in rounds for gate in each["gates"] if gate["exit"]}
    yield from (f"    by hand, {command} exited {code}" for command, code in sorted(failed))


def _suite_seconds(gates: list[Json], clock: str) -> float:
    script, tests = (sum(gate[clock] for gate in gates if gate["kind"] == kind) for kind in (TEST_SCRIPT, TESTS))
    return float(script or tests)


def _replayed(fix: Fix, folder: Path, options: argparse.Namespace) -> Json:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{fix.commit}.log").unlink(missing_ok=True)
    clone = clone_of(fix.repository, options.clones)
    replay = Replay(
        options.touchstone.absolute(), clone, fix.commit, folder, not options.no_checks, options.empty_cache
    )
    try:
        result = replay.result(options.rounds if options.time else 0)
    except (ReplayError, subprocess.TimeoutExpired) as error:
        result = {"outcome": "error", "proof": None, "reason": str(error)}
    return fix._asdict() | {"checks": replay.checks, "empty_cache": replay.empty_cache} | result


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.replay", description=__doc__)
    parser.add_argument("lists", nargs="+", type=Path, metavar="LIST", help="a file of benchmarks/fixes")
    parser.add_argument("--clones", type=Path, required=True, help="holds each clone, as OWNER+NAME")
    parser.add_argument("--work", type=Path, required=True, help="a folder for the checkouts, installs and results")
    parser.add_argument("--touchstone", type=Path, default=Path(sys.executable).with_name("touchstone"))
    parser.add_argument("--only", nargs="+", metavar="TEXT", help="parts of repositories' names, or commits")
    parser.add_argument("--again", choices=("all", "alarms"), help="replay these although they have a result")
    parser.add_argument("--keep", action="store_true", help="leave each repository's install, logs and last checkout")
    parser.add_argument("--time", action="store_true", help="compare the run's time with a plain run of the suite")
    parser.add_argument("--rounds", type=int, default=3, help="samples for --time (default: %(default)s)")
    parser.add_argument("--no-checks", action="store_true", help="turn the lint and type gates off")
    parser.add_argument("--empty-cache", action="store_true", help="start each new base with an empty build cache")
    return parser.parse_args()


def main() -> None:
    options = _options()
    fixes = [fix for path in options.lists for fix in read_list(path)]
    fixes = [fix for fix in fixes if any(t in fix.repository or fix.commit.startswith(t) for t in options.only or [""])]
    if not fixes:
        raise SystemExit("No fix in those lists matches.")
    work = options.work.resolve()
    work.mkdir(parents=True, exist_ok=True)
    variant = "-no-checks" * options.no_checks + "-empty-cache" * options.empty_cache
    saved = work / f"{'times' if options.time else 'results'}{variant}.jsonl"
    saved.touch()
    results = {Fix(r["repository"], r["commit"]): r for r in map(json.loads, saved.read_bytes().splitlines())}
    for repository, group in itertools.groupby(fixes, lambda fix: fix.repository):
        folder = work / "repositories" / repository.replace("/", "+")
        for fix in group:
            if fix not in results or options.again == "all" or (options.again and is_false_alarm(results[fix])):
                results[fix] = _replayed(fix, folder, options)
                with saved.open("a", encoding="utf-8") as file:
                    print(json.dumps(results[fix]), file=file)
            print(*describe(results[fix]), sep="\n", flush=True)
        if not options.keep:
            shutil.rmtree(folder, ignore_errors=True)
    alarms = sum(is_false_alarm(results[fix]) for fix in fixes)
    print(f"Not ready and proven: {alarms} of {len(fixes)} ({alarms / len(fixes):.1%}). The results are in {saved}.")


if __name__ == "__main__":
    main()
