"""Writes the first plan for a benchmark."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from touchstone.evaluation.plans.schema import BUILT_IN
from touchstone.evaluation.repairs.entries import ROLE
from touchstone.evaluation.repairs.systems import SYSTEM_TYPE
from touchstone.evaluation.repairs.tasks import TASKS
from touchstone.system import templates

PLAN = "plan.yaml"
BASELINE = "current"
_ID_CHARACTERS = 28


def plan_text(name: str, others: Sequence[Mapping[str, str]]) -> str:
    """Each of the `others` is a system's params, and is compared with the repositories' settings as they are."""
    systems: dict[str, Mapping[str, str]] = {BASELINE: {}}
    for params in others:
        words = " ".join(Path(value).stem if key == "brief" else value for key, value in params.items())
        stem = re.sub(r"[^a-z0-9]+", "_", words.lower()).strip("_")[-_ID_CHARACTERS:] or "other"
        systems[f"{stem}_{len(systems)}" if stem in systems else stem] = params
    names = {"image": BUILT_IN, "role": ROLE, "type": SYSTEM_TYPE, "tasks": TASKS}
    return templates.render("evaluation-plan.yaml.j2", name=name, systems=systems, quoted=json.dumps, **names)
