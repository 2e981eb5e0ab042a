"""The score card that the built-in pack is graded with when none is given."""

import re
from collections.abc import Sequence

import yaml

from touchstone.evaluation.grades.figures import TRUSTED

_LEVELS = ("A", "B", "C", "D")
_MAX_ID = 32
# For each outcome: the start of its indicator's id, its name, and the lower bounds that earn all but the last level.
_OUTCOMES = {
    TRUSTED: ("right", 'how often "ready and proven" was right', (0.9, 0.75, 0.5)),
    "resolved": ("resolved", "how often a task was resolved", (0.6, 0.4, 0.2)),
}


def default_card(pack_ids: Sequence[str], kinds: Sequence[str]) -> str:
    """YAML, with two indicators for each system and kind. A task's two kinds are not independent, so never pooled."""
    names = _short_names(pack_ids)
    card = {
        "score_card_name": "Repairs",
        "levels": list(_LEVELS),
        "tier_ceilings": {"black_box": _LEVELS[0]},
        "indicators": [
            {
                "id": f"{prefix}_{kind[0]}_{names[pack]}",
                "name": f"{pack}, {kind}: {title}",
                "metric": {"source": "estimate", "name": outcome, "pack_id": pack, "stratum": {"kind": kind}},
                "assessment": _rules(bounds),
            }
            for pack in names
            for kind in kinds
            for outcome, (prefix, title, bounds) in _OUTCOMES.items()
        ],
    }
    heading = "# These thresholds are a starting point, and no standard. Set your own before you run the plan.\n"
    return heading + yaml.safe_dump(card, sort_keys=False, allow_unicode=True, width=120)


def _rules(bounds: Sequence[float]) -> list[dict[str, object]]:
    rules: list[dict[str, object]] = [
        {
            "level": level,
            "condition": "greater_equal_ci_lower",
            "threshold": bound,
            "description": f"the whole interval is at {bound:.0%} or above",
        }
        for level, bound in zip(_LEVELS, bounds, strict=False)
    ]
    below = f"not shown to reach {bounds[-1]:.0%}"
    return [*rules, {"level": _LEVELS[-1], "condition": "greater_equal", "threshold": 0.0, "description": below}]


def _short_names(pack_ids: Sequence[str]) -> dict[str, str]:
    """A distinct name for each pack that fits in an indicator's id."""
    room = _MAX_ID - len("resolved_d_")
    names: dict[str, str] = {}
    for pack in dict.fromkeys(pack_ids):
        name = stem = re.sub("[^a-z0-9_]", "_", pack.lower())[:room]
        number = 1
        while name in names.values():
            number += 1
            name = f"{stem[: room - len(str(number)) - 1]}_{number}"
        names[pack] = name
    return names
