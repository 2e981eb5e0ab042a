"""Writes an attempt's row, and a trace from which a person can check that row."""

import json

from touchstone.core import sanitize
from touchstone.evaluation.bundles.folder import Folder
from touchstone.evaluation.grades.figures import TRUSTED
from touchstone.evaluation.items import ITEMS, Item, read_items
from touchstone.evaluation.repairs.attempt import Attempted
from touchstone.evaluation.repairs.line_files import append_line, drop_partial_line
from touchstone.evaluation.repairs.spending import AttemptBudget
from touchstone.evaluation.repairs.tasks import Kind, Task
from touchstone.evaluation.runs.built_in import Unit
from touchstone.system.secrets import safe_to_show

_TRANSCRIPT_CHARACTERS = 200_000
_NAMED_TESTS = 50


def item_id(task: Task, kind: Kind) -> str:
    return f"{task.id}/{kind}"


def written(out: Folder, unit: Unit) -> dict[str, Item]:
    name = f"{unit.folder}/{ITEMS}"
    out.append(name).close()
    drop_partial_line(out, name)
    with out.open(name) as file:
        return {row.item_id: row for _, row in read_items(file, out.place(name), "run_error")}


def write(out: Folder, unit: Unit, task: Task, kind: Kind, ended: Attempted, budget: AttemptBudget) -> Item:
    usage, seconds = budget.usage, round(ended.seconds, 3)
    outcome = {"resolved": ended.is_resolved, "proven": ended.is_proven, "ready": ended.is_ready}
    cost = {"seconds": seconds}
    if budget.is_metered:
        cost |= {"input_tokens": usage.input_tokens + usage.cached_tokens, "output_tokens": usage.output_tokens}
        cost |= {} if usage.cost_usd is None else {"usd": round(usage.cost_usd, 6)}
    row = Item(
        item_id=item_id(task, kind),
        stratum={"repository": task.repository, "kind": kind},
        outcome=outcome | ({TRUSTED: ended.is_resolved} if ended.is_proven and ended.is_ready else {}),
        score={"seconds": seconds},
        cost=cost,
        trace_ref=f"{unit.folder}/traces/{task.id}.{kind}.json",
        replicate=unit.replicate,
    )
    out.write(str(row.trace_ref), f"{json.dumps(_trace(ended, budget), indent=2)}\n".encode())
    append_line(out, f"{unit.folder}/{ITEMS}", row.model_dump_json(exclude_none=True))
    return row


def reason_of(out: Folder, row: Item) -> str:
    return str(json.loads(out.read(str(row.trace_ref)))["reason"])


def _trace(ended: Attempted, budget: AttemptBudget) -> dict[str, object]:
    result, candidate, change, grade = ended.result, ended.candidate, ended.change, ended.grade
    # The rest of a detail names files of the scratch state, which are gone.
    detail = "" if change else result.detail.partition("\nNothing was pushed.")[0]
    return {
        "reason": result.reason,
        "detail": detail,
        "title": candidate and safe_to_show(candidate.finding.title),
        "patch": candidate and safe_to_show(candidate.patch.decode(errors="replace")),
        "proof": change and change.proof and change.proof.model_dump(),
        "review": change and change.review and change.review.model_dump(),
        "draft_reasons": ended.draft_reasons,
        "hidden_tests_still_failing": grade and list(map(str, grade.still_failing[:_NAMED_TESTS])),
        "hidden_tests_broken": grade and list(map(str, grade.broken[:_NAMED_TESTS])),
        "transcripts": [
            {"phase": phase, "text": sanitize.shorten(safe_to_show(text), _TRANSCRIPT_CHARACTERS)}
            for phase, text in budget.transcripts
        ],
    }
