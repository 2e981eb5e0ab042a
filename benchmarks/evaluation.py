"""Measures `touchstone eval estimate`: its time and memory, its agreement with another tool, and its coverage."""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING

from benchmarks import agreement
from touchstone.core.lazy import LazyModule

# A child's peak memory starts at its parent's, so numpy is not loaded until the timing is over.
if TYPE_CHECKING:
    from benchmarks import simulation
else:
    simulation = LazyModule("benchmarks.simulation")

OURS = [str(Path(sys.executable).with_name("touchstone")), "eval", "estimate"]
PARTS = ("speed", "agreement", "coverage")
# The other tool's time grows with the square of the rows.
MOST_PEER_ROWS = 50_000


def write_rows(path: Path, count: int) -> None:
    chance = random.Random(count)
    with path.open("w") as file:
        for number in range(count):
            row = {
                "item_id": f"question-{number:07}",
                "pack_id": "quiz",
                "stratum": {"topic": chance.choice("abcde"), "level": chance.choice(["easy", "hard"])},
                "outcome": {"correct": chance.random() < 0.8},
                "score": {"quality": chance.betavariate(5, 2)},
                "confidence": round(chance.random(), 3),
                "cost": {"tokens": chance.randrange(2000)},
            }
            file.write(json.dumps(row) + "\n")


def measure(argv: list[str]) -> tuple[float, float, float]:
    """The seconds, the CPU seconds and the peak in MiB."""
    start = monotonic()
    with subprocess.Popen([*argv, "--json"], stdout=subprocess.PIPE) as child:
        assert child.stdout
        answer = json.load(child.stdout)
        _, _, usage = os.wait4(child.pid, 0)
    if not answer["ok"]:
        sys.exit(json.dumps(answer))
    return monotonic() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def speed(folder: Path, sizes: list[int], options: list[str], peer: Path | None, runs: int) -> None:
    print("| Rows | Tool | Time | CPU | Peak memory |\n|---|---|---|---|---|")
    for size in sizes:
        write_rows(folder / "items.jsonl", size)
        tools = {"touchstone": OURS} | ({"peer": [str(peer), "estimate"]} if peer and size <= MOST_PEER_ROWS else {})
        for name, command in tools.items():
            argv = [*command, str(folder), *options, "--out", str(folder / name)]
            seconds, cpu, peak = map(statistics.median, zip(*(measure(argv) for _ in range(runs)), strict=True))
            print(f"| {size:,} | {name} | {seconds:.1f} s | {cpu:.1f} s | {peak:.0f} MiB |", flush=True)
        if len(tools) > 1:
            ours, theirs = (json.loads((folder / name / "estimates.json").read_text()) for name in tools)
            if found := list(agreement.differences(ours, theirs)):
                sys.exit("\n".join(found))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PARTS)
    parser.add_argument("--peer", type=Path, help="the `touchstone` command of touchstone-dqi")
    parser.add_argument("--rows", nargs="+", type=int, default=[20_000, 1_000_000])
    parser.add_argument("--by", action="append", default=[], choices=["topic", "level"])
    parser.add_argument("--runs", type=int, default=1, help="time each command this often, and give the median")
    parser.add_argument("--cases", type=int, default=500, help="how many sets of rows both tools get")
    parser.add_argument("--trials", type=int, default=4000, help="how many samples each simulation draws")
    args = parser.parse_args()
    if args.only == "agreement" and not args.peer:
        parser.error("agreement needs --peer")
    parts = [args.only] if args.only else PARTS
    with tempfile.TemporaryDirectory(prefix="touchstone-benchmark-") as folder:
        if "speed" in parts:
            speed(Path(folder), args.rows, [f"--by={key}" for key in args.by], args.peer, args.runs)
        if "agreement" in parts and args.peer:
            agreement.check(Path(folder), args.peer, args.cases)
    if "coverage" in parts:
        simulation.report(args.trials)


if __name__ == "__main__":
    main()
