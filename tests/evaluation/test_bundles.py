"""Sealing and verifying, also of bundles that were made to mislead."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from touchstone.evaluation.bundles.folder import Folder, require_unsealed
from touchstone.evaluation.bundles.manifest import MAX_MANIFEST_BYTES
from touchstone.evaluation.bundles.seal import seal
from touchstone.evaluation.bundles.verify import MOST_PROBLEMS, verify_bundle
from touchstone.evaluation.problems import Refused

THEIRS = Path(__file__).parent / "graded" / "now"
NAMES = ["a/x", "a-c", "a.b/x", "Z", ".hidden", "é", "d/MANIFEST.json"]
# What touchstone-dqi 0.8.0 gives to a folder of these files, each of which holds its own name.
THEIR_HASH = "9039a6994f23e58e131bf88dc158a26bac0b002ef0021c927e9be8f6e6d70ace"


@pytest.fixture
def run(tmp_path):
    for name in NAMES:
        Folder(tmp_path / "run").write(name, name.encode())
    return tmp_path / "run"


@pytest.fixture
def bundle(run):
    seal(run)
    return run


def found(path):
    return [(problem.code, problem.subject) for problem in verify_bundle(path).problems]


def refusal(call, *arguments):
    with pytest.raises(Refused) as caught:
        call(*arguments)
    return caught.value


def rewrite_list(bundle, change):
    """As someone would who also makes the bundle hash agree."""
    manifest = json.loads((bundle / "MANIFEST.json").read_text())
    change(manifest["files"])
    listed = json.dumps(manifest["files"], sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    manifest["sha256"] = hashlib.sha256(listed.encode()).hexdigest()
    (bundle / "MANIFEST.json").write_text(json.dumps(manifest))


def test_a_sealed_run_verifies_until_a_file_is_changed_removed_or_added(touchstone, run):
    sealed = touchstone("eval", "bundle", run, expect=0)
    assert sealed.stdout == f"{run}: sealed 7 files\nsha256 {THEIR_HASH}\n"
    assert "put together by hand" in sealed.stderr
    envelope = touchstone("eval", "verify", run, "--json", expect=0).json()
    assert (envelope["command"], envelope["problems"]) == ("verify", [])
    assert envelope["result"] == {"path": str(run), "files": 7}

    (run / "a/x").write_text("a/y")
    (run / "Z").unlink()
    (run / "new\nrun: verified\x1b[2J\u202e").touch()
    failed = touchstone("eval", "verify", run, expect=1)
    assert failed.stdout == ""
    assert failed.stderr.splitlines() == [
        f"touchstone: {run}/Z: was sealed, and is missing",
        f"touchstone: {run}/a/x: was changed after sealing",
        rf"touchstone: {run}/new\nrun: verified\x1b[2J\u202e: was added after sealing",
    ]
    assert [code for code, _ in found(run)] == ["file_missing", "file_hash_mismatch", "file_not_recorded"]
    touchstone("eval", "verify", run / "nowhere", expect=2)


def test_the_other_tools_bundle_verifies_and_is_sealed_to_the_same_manifest(tmp_path):
    theirs = verify_bundle(THEIRS)
    assert theirs.problems == []
    copy = shutil.copytree(THEIRS, tmp_path / "copy", ignore=shutil.ignore_patterns("MANIFEST.json"))
    seal(copy)
    ours, expected = (json.loads((folder / "MANIFEST.json").read_text()) for folder in (copy, THEIRS))
    unequal = {"sealed_utc": "", "touchstone_version": ""}
    assert ours | unequal == expected | unequal


def test_an_edited_list_of_files_fails(bundle):
    rewrite_list(bundle, lambda files: files[1].update(size=9))
    assert found(bundle) == [("file_size_mismatch", "Z")]
    manifest = bundle / "MANIFEST.json"
    manifest.write_text(manifest.read_text().replace('"size": 9', '"size": 2'))
    assert found(bundle)[0] == ("bundle_hash_mismatch", "MANIFEST.json")


@pytest.mark.parametrize("path", ["../outside", "a/../../outside", "{outside}", "./Z", "a//x", "", "Z\0", "Z"])
def test_a_manifest_cannot_name_a_file_outside_or_one_file_twice(bundle, path):
    (outside := bundle.with_name("outside")).write_text("secret")
    entry = {"path": path.format(outside=outside), "size": 6, "sha256": hashlib.sha256(b"secret").hexdigest()}
    rewrite_list(bundle, lambda files: files.append(entry))
    assert refusal(verify_bundle, bundle).code == "bundle_error"


def test_links_and_pipes_fail_and_are_never_opened(bundle, tmp_path):
    shutil.move(bundle / "a", tmp_path / "a")
    (bundle / "a").symlink_to(tmp_path / "a")
    (bundle / "Z").rename(tmp_path / "Z")
    (bundle / "Z").symlink_to(tmp_path / "Z")
    (bundle / "a-c").unlink()
    os.mkfifo(bundle / "a-c")
    assert found(bundle) == [("symlink", "Z"), ("symlink", "a"), ("not_a_file", "a-c"), ("file_missing", "a/x")]
    assert [refusal(Folder(bundle).read, name).code for name in ("Z", "a/x", "a-c", "../Z")] == [
        *("symlink", "symlink", "not_a_file", "bundle_error")
    ]
    (bundle / "MANIFEST.json").rename(tmp_path / "manifest")
    assert [problem.subject for problem in refusal(seal, bundle).problems] == ["Z", "a", "a-c"]
    (bundle / "MANIFEST.json").symlink_to(tmp_path / "manifest")
    assert refusal(verify_bundle, bundle).code == "symlink"


def test_huge_or_endless_input_is_refused_without_being_read(bundle):
    os.truncate(bundle / "Z", 1 << 40)
    assert found(bundle) == [("file_hash_mismatch", "Z")]
    absent = [{"path": f"f{number}", "size": 0, "sha256": "0" * 64} for number in range(3 * MOST_PROBLEMS)]
    rewrite_list(bundle, lambda files: files.extend(absent))
    assert len(found(bundle)) == MOST_PROBLEMS + 1
    bundle.joinpath(*["deep"] * 40).mkdir(parents=True)
    assert "folders deep" in str(refusal(verify_bundle, bundle))
    (bundle / "MANIFEST.json").write_text("[" * 100_000)
    assert refusal(verify_bundle, bundle).code == "bundle_error"
    (bundle / "MANIFEST.json").write_text('{"files": [' + "{}," * 1_000_000 + "{}]}")
    assert "over the limit" in str(refusal(verify_bundle, bundle))
    os.truncate(bundle / "MANIFEST.json", MAX_MANIFEST_BYTES + 1)
    assert "over the limit" in str(refusal(verify_bundle, bundle))


@pytest.mark.parametrize(
    ("events", "finished"),
    [
        ([], False),
        (["run_started", "unit_started"], False),
        (["run_started", "run_finished", "run_started"], False),
        (["run_started", "run_started", "run_finished"], True),
    ],
)
def test_only_a_finished_run_is_sealed(run, events, finished):
    Folder(run).write("ledger/RUNLOG.jsonl", "".join(f'{{"event": "{event}"}}\n' for event in events).encode())
    if finished:
        assert seal(run).manifest.run_ledger == "complete"
    else:
        assert refusal(seal, run).code == "run_unfinished"
    assert Folder(run).sealed == finished


def test_nothing_is_written_into_a_sealed_bundle_by_any_route(bundle, tmp_path):
    (tmp_path / "link").symlink_to(bundle / "a")
    (tmp_path / "dangling").symlink_to(bundle / "new")
    for place in (bundle, bundle / "new/deeper", tmp_path / "link", tmp_path / "dangling", tmp_path / "link/../new"):
        assert refusal(Folder(place).write, "file", b"").code == "bundle_sealed"
        assert refusal(Folder(place).append, "log").code == "bundle_sealed"
        assert refusal(require_unsealed, place).code == "bundle_sealed"
    assert refusal(Folder(tmp_path).write, "run/file", b"").code == "bundle_sealed"
    assert refusal(seal, bundle).code == refusal(seal, bundle / "a").code == "bundle_sealed"

    beside = Folder(tmp_path)
    (tmp_path / "soft").symlink_to(bundle / "Z")
    (tmp_path / "hard").hardlink_to(bundle / "Z")
    for name in ("soft", "hard"):
        refusal(beside.append, name)
        beside.write(name, b"other")
    assert found(bundle) == []
    assert not (bundle / "new").exists()


def test_another_programs_manifest_higher_up_seals_nothing(tmp_path):
    (tmp_path / "MANIFEST.json").write_text('{"name": "a web app"}')
    assert Folder(tmp_path / "run").write("file", b"1").read_bytes() == b"1"


def test_a_name_that_the_manifest_cannot_hold_is_refused(run):
    (run / os.fsdecode(b"\xff")).touch()
    assert r"\udcff: has a name that is not UTF-8" in str(refusal(seal, run))


@pytest.mark.parametrize(
    ("change", "codes"),
    [
        ({}, []),
        ({"attestation": "0083dfe30d2ef90c8e"}, ["anchor_pending"]),
        ({"stamped": b"0" * 64}, ["anchor_mismatch"]),
        ({"digest": bytes(32)}, ["anchor_mismatch"]),
        ({"lock": b"edited"}, ["lock_changed"]),
    ],
)
def test_an_anchor_that_proves_less_than_it_seems_to_is_a_warning(run, change, codes):
    line = f"{hashlib.sha256(b'{}').hexdigest()}  plan.lock.json\n".encode()
    stamped = change.get("stamped", line)
    receipt = b"\x00OpenTimestamps\x00\x00Proof\x00\xbf\x89\xe2\xe8\x84\xe8\x92\x94\x01\x08"
    receipt += change.get("digest", hashlib.sha256(stamped).digest())
    receipt += bytes.fromhex(change.get("attestation", "000588960d73d71901") + "0101")
    files = {"plan.lock.json": change.get("lock", b"{}"), "PLAN.sha256": line, "anchors/PLAN.sha256": stamped}
    for name, content in {**files, "anchors/PLAN.sha256.ots": receipt}.items():
        Folder(run).write(name, content)
    assert [warning.code for warning in seal(run).warnings] == [*codes, "ledger_absent"]
    assert [code for code, _ in found(run)] == codes
    assert verify_bundle(run).ok


def test_grading_and_verifying_need_none_of_the_extra():
    script = "import sys, touchstone.cli.evaluation.grade; print({'numpy', 'scipy', 'reportlab'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
