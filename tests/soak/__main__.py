"""`make soak`: takes a fleet under Compose through a simulated month, and fails if anything is doubled or lost."""

import argparse
import math
import os
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

from tests.soak import checks, records
from tests.soak.fleet import HUB, started
from tests.soak.month import Month
from tests.support.containers.docker import REQUIRED


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.soak", description=__doc__)
    parser.add_argument("--members", type=int, default=50, help="from 1 to 999 (default: 50)")
    parser.add_argument("--days", type=int, default=30, help="at least 7, and 16 to check growth (default: 30)")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--minutes", type=float, default=math.inf, help="after this long, the next day is the last")
    parser.add_argument("--log", type=Path, help="a file for the output of every wake and container")
    options = parser.parse_args()
    if options.members not in range(1, 1000) or options.days < 7:
        parser.error("give from 1 to 999 members, and at least 7 days")
    if not (all(map(os.environ.get, REQUIRED)) and shutil.which(os.environ.get("GITEA_BIN", "gitea"))):
        parser.error('it needs Docker and Gitea; as root, run: eval "$(bash .ci/services start)"')
    # So that a stop also removes the containers.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    began, uses = time.monotonic(), {}
    with (
        tempfile.TemporaryDirectory(prefix="soak-") as folder,
        started(Path(folder), options.members) as fleet,
    ):
        month = Month(fleet, options.days, options.seed)
        try:
            for day in range(options.days + 1):
                if day >= 7 and time.monotonic() - began > options.minutes * 60:
                    month.days = day
                month.live(day)
                # A week apart, so that each period holds one run of every member.
                if day == month.days or day % 7 == options.days % 7:
                    uses[day] = records.use(fleet)
                print(f"day {day}: {len(month.wakes)} wakes, {time.monotonic() - began:.0f} s", file=sys.stderr)
                if day == month.days:
                    break
            members = records.records(fleet, month.decisions)
        finally:
            logs = {name: fleet.logs(name) for name in (HUB, *fleet.repositories)}
            if options.log:
                wakes = (f"== day {day}, {slug}: exit {code}\n{output}" for day, slug, code, output in month.wakes)
                options.log.write_text("".join((*wakes, *(f"== {name}\n{log}" for name, log in logs.items()))))
    print(f"{options.members} members, {month.days} days, seed {options.seed}: {time.monotonic() - began:.0f} s")
    return report(month, members, uses, logs)


def report(month, members, uses, logs):
    counts = {
        "wakes": len(month.wakes),
        "runs": sum(len(record.runs) for record in members.values()),
        "pull requests": sum(len(record.pulls) for record in members.values()),
        **month.counts,
    }
    print(", ".join(f"{count} {name}" for name, count in counts.items()))
    print(f"\n{'KiB on day':24}", *(f"{day:>8}" for day in uses))
    for name in uses[month.days]:
        print(f"{name:24}", *(f"{use[name]:8.0f}" for use in uses.values()))
    problems = {
        name: [f"{slug}: {problem}" for slug, record in members.items() for problem in check(record, month.days)]
        for name, check in checks.CHECKS.items()
    }
    limit = month.fleet.most_open
    problems["Limit on pull requests"] = [f"{month.most_open} were open, of {limit}"] * (month.most_open > limit)
    problems["Crashes"] = month.problems + [f"{name}:\n{log}" for name, log in logs.items() if "Traceback" in log]
    # The first week makes each file for the first time.
    if month.days >= 16:
        problems["Disk and memory"] = list(checks.growth(uses))
    problems["Everything happened"] = [f"no {name}; try a larger size" for name, n in month.counts.items() if not n]
    print()
    for name, found in problems.items():
        print(f"{name:24} {'FAILED' if found else 'ok':>8}", *found, sep="\n    ")
    return int(any(problems.values()))


if __name__ == "__main__":
    sys.exit(main())
