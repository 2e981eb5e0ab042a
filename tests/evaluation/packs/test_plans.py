"""What needs no Docker: validating a plan, anchoring a lock, merging rows, and the ledger."""

import hashlib
import json
import shutil
from pathlib import Path

import pytest
from pydantic import ValidationError

from touchstone.evaluation.bundles.folder import Folder
from touchstone.evaluation.plans.check import validate_plan
from touchstone.evaluation.plans.freeze import freeze_plan
from touchstone.evaluation.plans.lock import LockedPack
from touchstone.evaluation.plans.schema import Network
from touchstone.evaluation.problems import Refused
from touchstone.evaluation.runs.built_in import Unit
from touchstone.evaluation.runs.ledger import LEDGER, open_ledger, read_events
from touchstone.evaluation.runs.merge import merge_rows
from touchstone.evaluation.runs.run import run_plan

HERE = Path(__file__).parent
EMPTY = "plan_name: empty\naccess_tier: any\nsystems: {}\npacks: []\n"
# Append "salt", hash, and attest that the calendar at http://calendar.test has it pending.
PROMISE = b"\xf0\x04salt\x08\x00" + bytes.fromhex("83dfe30d2ef90c8e") + b"\x15\x14http://calendar.test"
FAULTY = """\
plan_name: faulty
access_tier: any
systems:
  bot: {type: scorer, params: {api_key: made-up}}
packs:
  - id: probe
    image: any
    systems:
      model: bot
      judge: absent
    params:
      port: true
      targt: x
      extra: {day: 2026-01-01}
  - id: needy
    image: any
  - id: needy
    image: builtin:repair
  - id: absent
    image: any
"""


def refusal(action, *args):
    with pytest.raises(Refused) as refused:
        action(*args)
    return refused.value.code


@pytest.fixture
def plan(tmp_path):
    (tmp_path / "plan.yaml").write_text(EMPTY)
    return tmp_path / "plan.yaml"


def test_validate_gives_every_fault_with_its_code_and_place(touchstone, tmp_path):
    shutil.copytree(HERE / "probe", tmp_path / "packs/probe")
    (tmp_path / "packs/needy").mkdir()
    (tmp_path / "packs/needy/manifest.yaml").write_text("{name: n, version: v, input_systems: [{name: m, type: t}]}")
    (tmp_path / "plans").mkdir()
    (tmp_path / "plans/plan.yaml").write_text(FAULTY)

    done = touchstone("eval", "validate", "plan.yaml", "--json", cwd=tmp_path / "plans", expect=1)

    envelope = done.json()
    assert (envelope["command"], envelope["ok"], done.stderr) == ("validate", False, "")
    assert envelope["result"] == {"path": "plan.yaml", "packs": 4, "manifests": str(tmp_path / "packs")}
    assert [(each["line"], each["column"], each["code"], each["severity"]) for each in envelope["problems"]] == [
        (4, 32, "secret_in_plan", "warning"),
        (6, 5, "parameter_missing", "error"),
        (9, 7, "system_type", "error"),
        (10, 7, "system_undefined", "error"),
        (10, 7, "system_unknown", "warning"),
        (12, 7, "parameter_type", "error"),
        (13, 7, "parameter_unknown", "error"),
        (14, 7, "plan_error", "error"),
        (15, 5, "system_missing", "error"),
        (17, 5, "duplicate_pack_id", "error"),
        (18, 5, "plan_error", "error"),
        (19, 5, "pack_manifest_missing", "error"),
    ]
    assert 'did you mean \\"target\\"' in done.stdout
    touchstone("eval", "validate", "absent.yaml", expect=2)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_plan_saved_on_windows_is_the_same_plan(tmp_path, encoding):
    (tmp_path / "plan.yaml").write_text((HERE / "peer/plan.yaml").read_text() + "\n", encoding, newline="\r\n")

    saved = validate_plan(tmp_path / "plan.yaml", HERE)

    assert saved == validate_plan(HERE / "peer/plan.yaml", HERE) and saved.problems == []


@pytest.mark.parametrize("host", ["https://a.test", "a.test:443", "*.a.test", ".a.test", "192.0.2.1", "0xc0000201", ""])
def test_a_manifest_declares_only_host_names(host):
    with pytest.raises(ValidationError, match="should be a host name"):
        Network(egress=["A-1.test", host])


def test_the_receipt_leads_from_the_plans_hash_to_each_calendars_promise(touchstone, plan, serve):
    first, second, broken = serve(body=PROMISE), serve(body=PROMISE), serve(body=PROMISE[:-1])
    urls = [f"http://{server.address}" for server in (first, second, broken)]
    lock, out = plan.with_name("lock"), plan.with_name("out")

    done = touchstone("eval", "freeze", plan, "-o", lock, "--anchor", *(f"--calendar={url}" for url in urls), expect=0)

    receipt = (lock / "anchors/PLAN.sha256.ots").read_bytes()
    digest = hashlib.sha256((lock / "PLAN.sha256").read_bytes()).digest()
    head, tree = receipt.split(b"\x01\x08" + digest + b"\xff")
    assert head == b"\x00OpenTimestamps\x00\x00Proof\x00" + bytes.fromhex("bf89e2e884e89294")
    for server, branch in ((first, tree[: len(tree) // 2]), (second, tree[len(tree) // 2 :])):
        assert (branch[:2], branch[18:]) == (b"\xf0\x10", b"\x08" + PROMISE)
        assert server.seen == [("/digest", hashlib.sha256(digest + branch[2:18]).digest())]
    assert f"{urls[2]}: its answer is not a timestamp" in done.stderr

    freeze_plan(plan, lock, urls)
    run_plan(lock, out)
    assert (out / "anchors/PLAN.sha256.ots").read_bytes() == receipt
    assert refusal(freeze_plan, plan, plan.with_name("other"), urls[1:]) == "anchor_failed"
    assert not plan.with_name("other").joinpath("anchors").exists()
    plan.write_text(f"{EMPTY}seed: 1\n")
    assert refusal(freeze_plan, plan, lock) == "anchor_exists"


def test_a_changed_lock_is_not_run_and_results_are_not_replaced(plan):
    lock, out = plan.with_name("lock"), plan.with_name("out")
    assert refusal(run_plan, plan.parent, out) == "plan_not_frozen"
    freeze_plan(plan, lock)
    run_plan(lock, out)
    plan.with_name("items.jsonl").write_text("")

    assert refusal(run_plan, lock, out) == refusal(run_plan, lock, plan.parent) == "run_exists"
    plan.write_text(f"{EMPTY}seed: 1\n")
    assert refusal(freeze_plan, plan, out) == "run_exists"
    (out / "MANIFEST.json").write_text("{}")
    assert refusal(freeze_plan, plan, out) == refusal(run_plan, lock, out) == "bundle_sealed"
    (lock / "plan.lock.json").write_text((lock / "plan.lock.json").read_text().replace("any", "white_box"))
    assert refusal(run_plan, lock, plan.with_name("new")) == "lock_changed"


def test_one_process_at_a_time_resumes_a_run_whose_last_line_is_torn(plan):
    out = Folder(plan.with_name("out"))
    frozen = freeze_plan(plan, out.path)
    with open_ledger(out) as ledger:
        ledger.note("run_started", plan_hash=frozen.sha256)
        assert refusal(run_plan, out.path, out.path) == "run_in_progress"
    with out.append(LEDGER) as file:
        file.write(b'{"event": "run_fini')

    run_plan(out.path, out.path)

    assert [event["event"] for event in read_events(out)] == ["run_started", "run_resumed", "run_finished"]


def test_a_bad_row_is_left_out_and_named_by_its_line(tmp_path):
    unit = Unit(LockedPack(id="p", image=f"any@sha256:{'0' * 64}", seeds=[1]), 0, {})
    bad = [
        b'{"item_id": "' + b"x" * (3 << 20) + b'"}',
        b'{"item_id": "nan", "score": {"s": NaN}}',
        b"[" * 100_000,
        b'{"item_id": "\xff"}',
        b'{"item_id": "\\ud800"}',
        b'{"item_id": "again", "cost": {"usd": 1e308}}',
        b'{"accuracy": 1}',
        b"[]",
    ]
    lines = [b'\xef\xbb\xbf{"item_id": "first", "cost": {"usd": 1e308}}', b"", *bad, b'{"item_id": "last"}']
    Folder(tmp_path).write("runs/p-0/items.jsonl", b"\r\n".join(lines))

    merged = merge_rows([unit], Folder(tmp_path))

    rows = map(json.loads, (tmp_path / "items.jsonl").read_text().splitlines())
    assert [(row["item_id"], row["pack_id"]) for row in rows] == [("first", "p"), ("last", "p")]
    assert (merged.left_out, [problem.line for problem in merged.problems]) == ({"p-0": len(bad)}, [3, 4, 5])
