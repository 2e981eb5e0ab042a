"""Makes run folders for the report's tests, from seeded rows."""

import json
import random

from touchstone.evaluation.comparison.stage import compare_systems
from touchstone.evaluation.estimates.stage import estimate_run

DIGEST = "sha256:" + "a" * 64
PARAMS = {"model": "model-1", "key": "made-up-key", "engine": {"name": "command", "argv": ["agent", "made-up-key"]}}


def write_run(folder, rows, *, name="Support answers", image=f"registry.example/support@{DIGEST}", by=(), systems=None):
    """A finished run with its estimates. It is not graded or sealed."""
    folder.mkdir(parents=True)
    (folder / "items.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    packs = {row["pack_id"]: [each for each in rows if each["pack_id"] == row["pack_id"]] for row in rows[::10]}
    lock = {
        "lock_format": 5,
        "plan_name": name,
        "access_tier": "black_box",
        "root_seed": 0,
        "systems": systems or {"helper": {"type": "llm_api", "params": PARAMS}},
        "packs": [
            {"id": pack, "image": image, "seeds": [1], "systems": {"tested": pack if systems else "helper"}}
            for pack in packs
        ],
    }
    costs = [
        {
            "pack_id": pack,
            "units": 1,
            "wall_seconds": 900.0,
            "items": len(own),
            "items_costed": sum("cost" in row for row in own),
            "totals": {key: sum(row["cost"][key] for row in own) for key in own[0].get("cost", ())},
        }
        for pack, own in packs.items()
    ]
    environment = {
        "touchstone_version": "1",
        "python": "3.11",
        "platform": "Linux",
        "backend": "docker",
        "isolation": "container",
        "plan_hash": "b" * 64,
        "cost": {"wall_seconds": 900.0 * len(costs), "packs": costs},
    }
    (folder / "plan.lock.json").write_text(json.dumps(lock))
    (folder / "environment.json").write_text(json.dumps(environment))
    estimate_run(folder, by=by, resamples=200)
    return folder


def answers(languages=("en", "fr", "sw"), items=60, replicates=2):
    chance = random.Random(1)
    return [
        {
            "item_id": f"q{item}",
            "pack_id": "support",
            "replicate": replicate,
            "stratum": {"language": languages[item % len(languages)]},
            "outcome": {"correct": chance.random() < 0.8},
            "score": {"latency_ms": chance.gauss(800, 90)},
            "cost": {"usd": 0.02, "tokens": 300},
        }
        for replicate in range(replicates)
        for item in range(items)
    ]


def write_comparison(folder, systems, tasks=60, repositories=6):
    """`systems` has each one's chance of resolving a task, and its price for an attempt, if that is known."""
    rows = []
    for name, (skill, price) in systems.items():
        chance = random.Random(7)
        for task in range(tasks):
            for kind, ease in (("described", 1.0), ("unaided", 0.7)):
                resolved, luck = chance.random() < skill * ease, chance.random()
                claimed = luck < (0.8 if resolved else 0.08) and skill > 0
                rows.append(
                    {
                        "item_id": f"task-{task}/{kind}",
                        "pack_id": name,
                        "stratum": {"repository": f"acme/service-{task % repositories}", "kind": kind},
                        "outcome": {"resolved": resolved, "proven": claimed, "ready": claimed}
                        | ({"resolved_when_ready_and_proven": resolved} if claimed else {}),
                        "score": {"seconds": 100 + 200 * luck},
                        "cost": {"input_tokens": 52_000, "output_tokens": 3100}
                        | ({} if price is None else {"usd": price * (0.5 + luck)}),
                    }
                )
    agents = {name: {"type": "repair_agent", "params": {"model": f"{name}-model"}} for name in systems}
    write_run(folder, rows, name="Models for repairs", image=f"builtin:repairs@{DIGEST}", by=["kind"], systems=agents)
    (folder / "comparison.json").write_text(compare_systems(folder).model_dump_json())
    return folder
