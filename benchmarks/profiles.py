"""Shows where the time goes in the two works that miss their targets, each beside the time that its target allows."""

import argparse
import ast
import shlex
import sys
import tempfile
from pathlib import Path
from statistics import median

from benchmarks import copies, fixtures, works
from benchmarks.subject import Measure, Subject


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.profiles", description=__doc__)
    parser.add_argument("--peer", type=Path, required=True, help="the `touchstone` of touchstone-agent")
    parser.add_argument("--rounds", type=int, default=7, help="samples of each command (default: %(default)s)")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="touchstone-benchmark-") as scratch:
        program, parts = Path(scratch, "sampled"), Path(scratch, "parts")
        sampler = shlex.join(map(str, (sys.executable, "-P", Path(__file__).with_name("sampler.py"), parts)))
        program.write_text(f'#!/bin/sh\nexec {sampler} "$@"\n', encoding="utf-8")
        program.chmod(0o755)
        ours, peer = Subject(program, Path(scratch, "ours")), Subject(args.peer.absolute(), Path(scratch, "peer"), True)
        for subject in (ours, peer):
            fixtures.furnish(subject)
        _print_profile("`sync --compose`", works.compose(ours), works.compose(peer), 0.25, parts, args.rounds)
        _print_profile("`run --dry-run` on 20,000 files", *copies.dry_run(ours), 1.5, parts, args.rounds)


def _print_profile(title: str, ours: Measure, other: Measure, times: float, parts: Path, rounds: int) -> None:
    """The target allows `times` what `other` takes. The first round fills caches, and is not counted."""
    taken = []
    for _ in range(rounds + 1):
        ours()
        taken.append((ast.literal_eval(parts.read_text(encoding="utf-8")), other().value * times))
    spent = {name: median(each.get(name, 0) * 1000 for each, _ in taken[1:]) for name in taken[-1][0]}
    print(f"\n| {title} | ms |\n|---|---|")
    for name in sorted(spent, key=spent.__getitem__, reverse=True):
        print(f"| {name} | {spent[name]:,.0f} |")
    print(f"| The target allows | {median(allowed for _, allowed in taken[1:]):,.0f} |")


if __name__ == "__main__":
    main()
