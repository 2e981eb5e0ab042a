"""Measures each work, taking turns with the peer if one is named, and prints a Markdown table."""

import argparse
import statistics
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

from benchmarks import broker, container, copies, fixtures, scale, upgrade, wakes, works
from benchmarks.broker import Exchange
from benchmarks.subject import Measure, Sample, Subject


@dataclass(frozen=True)
class Row:
    title: str
    prepare: Callable[[Subject], Measure]
    divisor: int = 1
    unit: str = "ms"


@dataclass(frozen=True)
class FloorRow:
    """`prepare` gives our work and its floor. Ours may take `times` as long as the floor, and `plus_ms` more."""

    title: str
    prepare: Callable[[Subject], tuple[Measure, Measure]]
    times: float
    plus_ms: int = 0


@dataclass(frozen=True)
class LimitRow:
    """A figure of ours alone, which is taken once and may be at most `limit`."""

    title: str
    prepare: Callable[[Subject], Measure]
    limit: float
    unit: str


AnyRow = TypeVar("AnyRow", Row, FloorRow, LimitRow)


def _wake_row(title: str, prepare: Callable[[Subject], tuple[Measure, Measure]]) -> FloorRow:
    return FloorRow(f"{title}, beside Python's bare start", prepare, 5)


def _broker_row(title: str, figure: broker.Figure, exchange: Exchange) -> Row:
    return Row(f"Added by the broker: {title}", partial(broker.added, figure=figure, exchange=exchange))


def _memory_row(title: str, figure: container.Figure) -> Row:
    return Row(f"Idle container: {title}", partial(container.idle_memory, figure=figure), unit="MiB")


def _image_row(title: str, *agent_clis: str) -> Row:
    return Row(f"Image {title}", partial(container.image_size, agent_clis=agent_clis), unit="MiB")


ROWS = {
    "idle": Row("`run-due` with nothing due", works.idle_wake, 15),
    "supervisor": Row("Supervisor resident between wakes", works.supervisor, 6, "MiB"),
    "compose": Row("`sync --compose`, 1,000 members", works.compose, 4),
    "check": Row("`sync --check`, 1,000 members", works.check, 2),
    "compose-synced": Row("`sync --compose`, the same once synced", partial(works.compose, synced=True), 2),
    "check-synced": Row("`sync --check`, the same once synced", works.check_synced, 2),
    "detect": Row("`profile detect`, 500 packages", works.detect, 4),
    "run": Row("`run --dry-run` with an instant engine", works.rehearse, 2),
}
FLOOR_ROWS = {
    "wake-open": _wake_row("A wake with a pull request open on Gitea", wakes.with_pull_request),
    "wake-open-local": _wake_row("A wake with a pull request open on the local forge", wakes.with_local_pull_request),
    "wake-container": _wake_row("An idle wake in a container", wakes.in_container),
    "wake-hub": _wake_row("An idle wake in a container, with a hub", partial(wakes.in_container, has_hub=True)),
    "run-floor": FloorRow("`run --dry-run` on 20,000 files, beside `git clone --shared`", copies.dry_run, 1.5),
    "gate": FloorRow("A gate with 200 MB of dependencies, beside the command by hand", copies.gate, 1.2, 1000),
}
LIMIT_ROWS = {
    "memory-share": LimitRow("An idle member and its share of a hub of 100", container.idle_memory_with_hub, 14, "MiB"),
    "upgrade": LimitRow("Installs that are built again after an upgrade", upgrade.repeated_installs, 0, "steps"),
}
SCALE_ROWS = {
    "compose-large": Row("`sync --compose`, 10,000 members", partial(works.compose, size=10_000)),
    "check-large": Row("`sync --check`, 10,000 members", partial(works.check, size=10_000)),
    "status-small": Row("`status`, 100 ledger events", partial(scale.status, events=100)),
    "status-large": Row("`status`, 100,000 ledger events", partial(scale.status, events=100_000)),
    "wake-small": Row("A full wake, 100 ledger events", partial(scale.full_wake, events=100)),
    "wake-large": Row("A full wake, 100,000 ledger events", partial(scale.full_wake, events=100_000)),
    "wake-tallying": Row("The same, adding up the year", partial(scale.full_wake, events=100_000, tallying=True)),
    "run-medium": Row("`run --dry-run`, 5,000 files", partial(works.rehearse, other_files=5_000)),
    "run-large": Row("`run --dry-run`, 50,000 files", partial(works.rehearse, other_files=50_000)),
    "map-scan": Row("`understand scan`, 5,000 files", scale.map_scan),
    "map-rescan": Row("The same, after one change", partial(scale.map_scan, cached=True)),
    "broker-first": _broker_row("first byte, 50 kB request", "first byte", Exchange()),
    "broker-whole": _broker_row("whole stream, 100 events", "whole", Exchange()),
    "broker-paced": _broker_row("each event, 5 ms apart", "each event", Exchange(pause=0.005, repeats=1)),
    "broker-1mb": _broker_row("first byte, 1 MB request", "first byte", Exchange(kilobytes=1000, repeats=10)),
    "broker-10mb": _broker_row("first byte, 10 MB request", "first byte", Exchange(kilobytes=10_000, repeats=3)),
    "broker-long": _broker_row("whole stream, 10,000 events", "whole", Exchange(events=10_000, repeats=3)),
    "memory-resident": _memory_row("its processes' resident memory", "resident"),
    "memory-cgroup": _memory_row("its cgroup's memory, with page cache", "cgroup"),
    "image": _image_row("with no agent"),
    "image-claude": _image_row("with Claude Code", "claude"),
    "image-codex": _image_row("with Codex", "codex"),
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--peer", type=Path, help="the `touchstone` of touchstone-agent, in its virtual environment")
    parser.add_argument("--rounds", type=int, default=9, help="samples of each command (default: %(default)s)")
    parser.add_argument(
        "--only", action="append", choices=[*ROWS, *FLOOR_ROWS, *LIMIT_ROWS], help="measure this row; may be repeated"
    )
    parser.add_argument("--scale", nargs="*", choices=SCALE_ROWS, help="measure ours alone at large sizes, or these")
    args = parser.parse_args()
    if args.scale is not None and (args.peer or args.only):
        parser.error("--scale goes with neither --peer nor --only")
    if args.rounds < 1:
        parser.error("--rounds must be 1 or more")
    if args.peer and not args.peer.is_file():
        parser.error(f"--peer: there is no file {args.peer}")
    with tempfile.TemporaryDirectory(prefix="touchstone-benchmark-") as scratch, wakes.servers:
        subjects = [Subject(Path(sys.executable).with_name("touchstone"), Path(scratch, "ours"))]
        if args.peer:
            subjects.append(Subject(args.peer.absolute(), Path(scratch, "peer"), is_peer=True))
        for subject in subjects:
            fixtures.furnish(subject)
        names = (args.only or [*ROWS, *FLOOR_ROWS, *LIMIT_ROWS]) if args.scale is None else (args.scale or SCALE_ROWS)
        beside_peer = ROWS | SCALE_ROWS
        _print_table(
            "Peer (CPU) | Share",
            [beside_peer[name] for name in names if name in beside_peer],
            lambda row: _line(row, *_samples([row.prepare(subject) for subject in subjects], args.rounds)),
        )
        _print_table(
            "Floor (CPU) | Times (CPU)",
            [FLOOR_ROWS[name] for name in names if name in FLOOR_ROWS],
            lambda row: _floor_line(row, *_samples(list(row.prepare(subjects[0])), args.rounds)),
        )
        _print_table(
            " | ",
            [LIMIT_ROWS[name] for name in names if name in LIMIT_ROWS],
            lambda row: _limit_line(row, row.prepare(subjects[0])()),
        )


def _print_table(columns: str, rows: list[AnyRow], line: Callable[[AnyRow], str]) -> None:
    if rows:
        print(f"\n| Work | Ours (CPU) | {columns} | Target | Met |\n|---|---|---|---|---|---|")
    for row in rows:
        try:
            print(line(row), flush=True)
        except container.LeftOut as reason:
            print(f"| {row.title} | left out: {reason} | | | | |", flush=True)


def _samples(measures: list[Measure], rounds: int) -> list[tuple[Sample, ...]]:
    """The first round fills caches, and is not counted."""
    taken = [[measure() for measure in measures] for _ in range(rounds + 1)]
    return list(zip(*taken[1:], strict=True))


def _median(samples: tuple[Sample, ...]) -> Sample:
    cpu = [sample.cpu_ms for sample in samples if sample.cpu_ms is not None]
    return Sample(statistics.median(sample.value for sample in samples), statistics.median(cpu) if cpu else None)


def _line(row: Row, ours: tuple[Sample, ...], peer: tuple[Sample, ...] | None = None) -> str:
    """The share is taken round by round, as a shared machine's speed drifts."""
    if peer is None:
        return f"| {row.title} | {_cell(_median(ours), row.unit)} | | | | |"
    times = statistics.median(theirs.value / own.value for own, theirs in zip(ours, peer, strict=True))
    verdict = f"1/{times:.2f} | 1/{row.divisor} | {'yes' if times >= row.divisor else 'no'}"
    return f"| {row.title} | {_cell(_median(ours), row.unit)} | {_cell(_median(peer), row.unit)} | {verdict} |"


def _floor_line(row: FloorRow, ours: tuple[Sample, ...], floor: tuple[Sample, ...]) -> str:
    rounds = list(zip(ours, floor, strict=True))
    times = statistics.median(own.value / least.value for own, least in rounds)
    cpu = [own.cpu_ms / least.cpu_ms for own, least in rounds if own.cpu_ms and least.cpu_ms]
    ratio = f"{times:.2f} ({statistics.median(cpu):.2f})" if cpu else f"{times:.2f}"
    is_met = statistics.median((own.value - row.plus_ms) / least.value for own, least in rounds) <= row.times
    target = f"{row.times:g} times" + (f", plus {row.plus_ms:,} ms" if row.plus_ms else "")
    cells = (_cell(_median(ours), "ms"), _cell(_median(floor), "ms"), ratio, target, "yes" if is_met else "no")
    return f"| {row.title} | {' | '.join(cells)} |"


def _limit_line(row: LimitRow, ours: Sample) -> str:
    verdict = f"{row.limit:g} {row.unit} | {'yes' if ours.value <= row.limit else 'no'}"
    return f"| {row.title} | {_cell(ours, row.unit)} | | | {verdict} |"


def _cell(sample: Sample, unit: str) -> str:
    if sample.cpu_ms is None:
        return f"{sample.value:,.1f} {unit}"
    return f"{sample.value:,.0f} {unit} ({sample.cpu_ms:,.0f})"


if __name__ == "__main__":
    main()
