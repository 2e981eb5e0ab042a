"""Compares two texts of a loop's brief on the tasks of an existing plan."""

import os
from pathlib import Path

import yaml

from touchstone.config.files import expand_home, review_brief_path
from touchstone.config.loop import Loop
from touchstone.evaluation.plans.check import PlanFile
from touchstone.evaluation.plans.schema import Pack, Plan, System
from touchstone.evaluation.problems import Diagnostic, Refused
from touchstone.evaluation.repairs.entries import ROLE, PackParams
from touchstone.evaluation.repairs.plan_file import BASELINE, PLAN
from touchstone.evaluation.repairs.systems import SYSTEM_TYPE
from touchstone.evaluation.repairs.tasks import TASKS
from touchstone.pipeline.analyze.prompts import digest_of
from touchstone.system import folders


def read_plan(path: Path) -> tuple[Plan, Pack]:
    """The plan, and the pack whose tasks are used."""
    plan = PlanFile.read(path).plan
    if pack := next((each for each in plan.packs if each.built_in), None):
        return plan, pack
    message = "has no pack of real fixes, on which briefs are compared; `touchstone eval mine` writes such a plan"
    raise Refused(Diagnostic("plan_error", message, path=str(path)))


def write_plan(source: Path, loop: Loop, old: str, new: str) -> Path:
    """Writes a plan of two systems that differ only in the brief, in a folder beside `source`."""
    plan, pack = read_plan(source)
    folder = source.parent / f"brief-{loop.name}-{digest_of(old)}-{digest_of(new)}"
    texts = {BASELINE: old, "proposed": new}
    files = {f"{name}.md": text.encode() for name, text in texts.items()}
    if (beside := review_brief_path(loop.settings.brief)) and (review := loop.config.files.read(beside)):
        files["review.md"] = review
    key, kind = ("issue_brief", "described") if loop.settings.issue_label else ("brief", "unaided")
    tasks = source.parent / expand_home(str(pack.params.get("tasks", TASKS)))
    params = PackParams.model_validate({"tasks": os.path.relpath(tasks, folder), "kinds": [kind]}).model_dump(
        mode="json"
    )
    systems = {name: System(type=SYSTEM_TYPE, params={"loop": loop.name, key: f"{name}.md"}) for name in texts}
    packs = [pack.model_copy(update={"id": name, "systems": {ROLE: name}, "params": params}) for name in texts]
    derived = plan.model_copy(update={"plan_name": f"The brief of {loop.name}", "systems": systems, "packs": packs})
    files[PLAN] = yaml.safe_dump(derived.model_dump(), sort_keys=False).encode()
    folder.mkdir(exist_ok=True)
    for name, content in files.items():
        folders.replace(folder / name, content)
    return folder / PLAN
