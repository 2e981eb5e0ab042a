"""Times `touchstone leads` on SARIF reports of growing size, and reads the runner's peak memory."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TOUCHSTONE = Path(sys.executable).with_name("touchstone")
FILES, LINES = 500, 400
SETTINGS = """version = 2
state_dir = "../state"
forge.provider = "local"
gates.enabled = false
engine = { name = "command", argv = ["true"] }
loop.lint.source = { kind = "sarif", command = ["gzip", "--decompress", "--stdout", "report.gz"] }
"""


def result(number: int) -> dict[str, object]:
    place = {
        "artifactLocation": {"uri": f"src/module_{number % FILES}.py"},
        "region": {"startLine": number // FILES % LINES + 1, "startColumn": 1, "endColumn": 20},
    }
    message = {"text": f"The name `value_{number}` is assigned to, and never used."}
    return {"ruleId": f"R{number % 37}", "message": message, "locations": [{"physicalLocation": place}]}


def make_repository(folder: Path, megabytes: int) -> Path:
    checkout, count = folder / "app", megabytes * 10**6 // (len(json.dumps(result(10**5))) + 2)
    (checkout / "src").mkdir(parents=True)
    for number in range(FILES):
        (checkout / f"src/module_{number}.py").write_text(
            "".join(f"value_{line} = {number}\n" for line in range(LINES))
        )
    # Written in pieces, as a child's peak memory starts at its parent's.
    with (checkout / "report").open("w") as report:
        report.write('{"version": "2.1.0", "runs": [{"results": [')
        report.writelines(f"{', ' if number else ''}{json.dumps(result(number))}" for number in range(count))
        report.write("]}]}")
    (checkout / "touchstone.toml").write_text(SETTINGS)
    commit = "git -c user.name=Benchmark -c user.email=benchmark@example.test commit -qm Start"
    script = f"gzip report && git init -q && git add . && {commit} && git clone -q --bare . ../origin.git"
    subprocess.run(["sh", "-c", f"{script} && git remote add origin {folder}/origin.git"], cwd=checkout, check=True)
    return checkout


def measure(checkout: Path) -> tuple[int, float, float, float]:
    """The results, the seconds, the CPU seconds and the peak in MiB."""
    start, argv = time.monotonic(), [str(TOUCHSTONE), "leads", "lint", "--json"]
    with subprocess.Popen(argv, cwd=checkout, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as child:
        assert child.stdout
        answer = json.load(child.stdout)
        _, _, usage = os.wait4(child.pid, 0)
    if not answer["ok"]:
        sys.exit(json.dumps(answer))
    return answer["matches"], time.monotonic() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("megabytes", nargs="*", type=int, default=[1, 12, 25, 50, 100])
    print("| Report | Results | Time | CPU | Peak memory |\n|---|---|---|---|---|")
    for megabytes in parser.parse_args().megabytes:
        with tempfile.TemporaryDirectory(prefix="touchstone-benchmark-") as folder:
            results, seconds, cpu, peak = measure(make_repository(Path(folder), megabytes))
        print(f"| {megabytes} MB | {results:,} | {seconds:.1f} s | {cpu:.1f} s | {peak:.0f} MiB |", flush=True)


if __name__ == "__main__":
    main()
