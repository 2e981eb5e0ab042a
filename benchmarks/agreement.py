"""Gives the same generated rows, many of them odd, to `estimate_run` and to touchstone-dqi."""

import json
import math
import random
import subprocess
import sys
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

from touchstone.core.lazy import LazyModule
from touchstone.evaluation.problems import Refused

if TYPE_CHECKING:
    from touchstone.evaluation.estimates import stage
else:
    stage = LazyModule("touchstone.evaluation.estimates.stage")

# Only these may differ, and only in their last digits.
_ROUNDED = {"design_effect", "p_value"}
_SCORES: dict[str, Callable[[random.Random], float]] = {
    "even": lambda chance: chance.random(),
    "tenths": lambda chance: chance.randrange(11) / 10,
    "stars": lambda chance: chance.randint(1, 5),
    "skewed": lambda chance: chance.lognormvariate(0, 3),
    "far": lambda chance: chance.gauss(-1e6, 1),
    "constant": lambda _: 0.1,
    "rare": lambda chance: 0.7 * (chance.random() < 0.1),
    "tiny": lambda chance: chance.random() * 1e-30,
}
_STRATA = {"zone": ["x", "Y", "(unset)", ""], "age": ["10", "9"], "mode": ["q", "r"]}


def write_case(folder: Path, seed: int) -> dict[str, Any]:
    """Writes the rows and maybe a lock, and gives the options to estimate them with."""
    chance = random.Random(seed)
    packs = chance.choice([(None,), ("p",), ("b", "a"), ("b", None), ("c", None, "a")])
    rows = list(_rows(chance, packs))
    chance.shuffle(rows)
    folder.mkdir()
    (folder / "items.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    if chance.random() < 0.5:
        pinned = {"image": "quiz@sha256:" + "0" * 64, "seeds": [1]}
        locked = [{"id": pack, "calibrates": chance.choice([None, "ok", "fast"]), **pinned} for pack in packs if pack]
        lock = {"plan_name": "quiz", "access_tier": "black_box", "root_seed": 5, "systems": {}, "packs": locked}
        (folder / "plan.lock.json").write_text(json.dumps(lock))
    return {
        "by": chance.sample([*_STRATA, "absent"], chance.randrange(4)),
        "calibrate": chance.choice([[], [], ["ok"], ["ok", "fast"]]),
        "seed": chance.choice([0, 7, -3, 2**70]),
        "resamples": chance.choice([1, 2, 40, 200, 200, 2000]),
    }


def _rows(chance: random.Random, packs: tuple[str | None, ...]) -> Iterator[dict[str, Any]]:
    count, replicates = chance.choice([1, 2, 3, 4, 5, 8, 13, 30, 60]), chance.choice([1, 1, 2, 3, 5])
    missing, twice = chance.choice([0, 0, 0.2]), chance.choice([0, 0, 0.2])
    # With None, every item passes in one replicate and fails in the next.
    rate, scores = chance.choice([0, 1, 0.1, 0.5, 0.9, None]), chance.sample(list(_SCORES), chance.randrange(3))
    ids = dict.fromkeys(chance.choice("iéZ😀\uff5e") + str(chance.randrange(1000)) for _ in range(count))

    def some(values: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in values.items() if chance.random() >= missing}

    for pack, item in product(packs, ids):
        stratum = some({key: chance.choice(values) for key, values in _STRATA.items()})
        for replicate in range(replicates):
            for _ in range((chance.random() >= missing) + (chance.random() < twice)):
                passed = {key: chance.random() < (replicate % 2 if rate is None else rate) for key in ("ok", "fast")}
                yield {
                    "item_id": item,
                    "pack_id": pack,
                    "replicate": replicate * 5,
                    "stratum": {} if chance.random() < twice else stratum,
                    "outcome": some(passed),
                    "score": some({name: _SCORES[name](chance) for name in scores}),
                    **some({"confidence": chance.choice([chance.random(), chance.randrange(11) / 10])}),
                }


def without_prose(value: Any) -> Any:
    if isinstance(value, list):
        return [without_prose(each) for each in value]
    if not isinstance(value, dict):
        return value
    prose = {"touchstone_version", "reference", "statement", "finding", *(["method"] if "source" in value else [])}
    return {key: without_prose(each) for key, each in value.items() if key not in prose}


def differences(ours: Any, theirs: Any) -> Iterator[str]:
    """Where two parsed `estimates.json` differ, other than in their sentences."""
    return _differences(without_prose(ours), without_prose(theirs), "")


def _differences(ours: Any, theirs: Any, place: str) -> Iterator[str]:
    if isinstance(ours, dict) and isinstance(theirs, dict) and ours.keys() == theirs.keys():
        for key in ours:
            if not (key in _ROUNDED and math.isclose(ours[key], theirs[key], rel_tol=1e-12)):
                yield from _differences(ours[key], theirs[key], f"{place}.{key}")
    elif isinstance(ours, list) and isinstance(theirs, list) and len(ours) == len(theirs):
        for number, (one, other) in enumerate(zip(ours, theirs, strict=True)):
            yield from _differences(one, other, f"{place}[{number}]")
    elif ours != theirs or type(ours) is not type(theirs):
        yield f"{place}: {ours!r:.200} here, and {theirs!r:.200} there"


def ask_peer(peer: Path, run: Path, options: dict[str, Any]) -> Any:
    """Its estimates, or the code with which it refused."""
    values = {name: value if isinstance(value, list) else [value] for name, value in options.items()}
    flags = [f"--{name}={each}" for name, value in values.items() for each in value]
    argv = [str(peer), "estimate", str(run), *flags, "--out", str(run / "peer"), "--json"]
    answer = json.loads(subprocess.run(argv, stdout=subprocess.PIPE, check=False).stdout)
    return json.loads(Path(answer["result"]["path"]).read_text()) if answer["ok"] else answer["problems"][0]["code"]


def ask_touchstone(run: Path, options: dict[str, Any]) -> Any:
    try:
        return json.loads(stage.estimate_run(run, **options).path.read_text())
    except Refused as refusal:
        return refusal.problems[0].code


def check(folder: Path, peer: Path, cases: int) -> None:
    estimators, refused, different = [], 0, 0
    for seed in range(cases):
        options = write_case(run := folder / f"case-{seed}", seed)
        ours = ask_touchstone(run, options)
        if found := list(differences(ours, ask_peer(peer, run, options))):
            different += 1
            print(f"case {seed}: {found[0]}")
        elif isinstance(ours, str):
            refused += 1
        else:
            estimators += [estimate["estimator"] for estimate in ours["estimates"]]
    means = estimators.count("bootstrap_bca")
    print(f"\n{different} of {cases} cases differ, and both tools refused {refused}.")
    print(f"The rest hold {len(estimators) - means:,} equal rates and {means:,} equal means.")
    if different:
        sys.exit(1)
