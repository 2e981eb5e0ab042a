"""`eval freeze` and `eval run`, with packs in real containers."""

import hashlib
import io
import json
import os
import re
import signal
import socket
import stat
from pathlib import Path

from tests.support.waiting import wait_until
from touchstone.evaluation.runs.containers.proxy import EgressProxy

PEER = Path(__file__).parent / "peer"


def devices(evaluation, run_id):
    return re.findall(r"(\S+):", evaluation.text(f"runs/{run_id}/devices"))


def test_a_plan_freezes_to_the_other_tools_bytes_and_its_pack_gets_the_same_arguments(evaluation, probes, docker):
    plan = (PEER / "plan.yaml").read_text().replace("touchstone-test-probe:1", probes["plain"])
    (evaluation.folder / "plan.yaml").write_text(plan)
    image = f"touchstone-test-plain@{docker.inspect(probes['plain'])['Id']}"
    theirs = re.sub(rb'(?<="image":")[^"]+', image.encode(), (PEER / "plan.lock.json").read_bytes())
    sha256 = hashlib.sha256(theirs).hexdigest()

    assert f"sha256 {sha256}" in evaluation("freeze", "plan.yaml", "-o", "lock").stdout
    done = evaluation("run", "lock", "-o", "run", "--env", "GIVEN", env={"GIVEN": "1", "KEPT_BACK": "2"})

    assert done.stdout == "Ran 2 units into run, with 4 rows.\n"
    assert (evaluation.out / "plan.lock.json").read_bytes() == theirs
    assert evaluation.text("PLAN.sha256") == f"{sha256}  plan.lock.json\n"
    assert evaluation.text("runs/probe-1/arguments") == (PEER / "arguments").read_text()
    rows = [(row["pack_id"], row["item_id"], row.get("replicate", 0)) for row in evaluation.lines("items.jsonl")]
    assert rows == [("probe", "a", 0), ("probe", "b", 0), ("probe", "a", 1), ("probe", "b", 1)]
    events = [event["event"] for event in evaluation.lines("ledger/RUNLOG.jsonl")]
    assert events == ["run_started", *["unit_started", "unit_finished"] * 2, "pack_id_overwritten", "run_finished"]
    environment = json.loads(evaluation.text("environment.json"))
    (cost,) = environment["cost"]["packs"]
    assert (cost["units"], cost["items"], cost["items_costed"], cost["totals"]) == (2, 4, 2, {"usd": 0.5})
    assert (environment["image_digests"], environment["egress_enforced"]) == ([image], None)
    assert re.search(r"CapBnd:\t0+\n.*NoNewPrivs:\t1", evaluation.text("runs/probe-0/status"), re.DOTALL)
    assert (devices(evaluation, "probe-0"), evaluation.text("runs/probe-0/writable")) == (["lo"], "/tmp")
    assert re.findall("GIVEN|KEPT_BACK", evaluation.text("runs/probe-0/variables")) == ["GIVEN"]
    assert "already holds a finished run" in evaluation("run", "lock", "-o", "run", expect=1).stderr


def test_each_way_of_failing_is_recorded_and_nothing_but_plain_files_is_kept(evaluation, tmp_path):
    (tmp_path / "private.jsonl").write_text('{"item_id": "private"}\n')
    evaluation.freeze(
        fail=("plain", {"do": "fail"}),
        grow=("plain", {"do": "grow"}),
        flood=("plain", {"do": "flood"}),
        tricks=("plain", {"do": "tricks", "target": str(tmp_path / "private.jsonl")}),
        summary=("summary", {"do": "summary"}),
    )

    done = evaluation.run("--json", "--output-limit", 1, "--env", "PACK_KEY", env={"PACK_KEY": "sesame"}, expect=1)

    assert [(problem["subject"], problem["code"]) for problem in done.json()["problems"]] == [
        ("fail-0", "unit_failed"),
        ("fail-0", "pack_output"),
        ("grow-0", "out_of_memory"),
        ("flood-0", "output_too_large"),
        ("flood-0", "output_removed"),
        ("tricks-0", "no_results"),
        ("tricks-0", "output_removed"),
    ]
    assert "refused the key [redacted]" in done.stdout and done.stderr == ""
    *events, last = evaluation.lines("ledger/RUNLOG.jsonl")
    endings = [event["termination"] for event in events if event["event"] == "unit_finished"]
    assert endings == [None, "out_of_memory", "cancelled", None, None]
    assert (last["event"], last["failures"]) == ("run_finished", 3)
    assert evaluation.lines("items.jsonl") == [{"item_id": "early", "pack_id": "flood"}]
    runs = evaluation.out / "runs"
    modes = {str(path.relative_to(runs)): stat.filemode(path.lstat().st_mode) for path in runs.rglob("*")}
    kept = ["flood-0/items.jsonl", "flood-0/part1", "summary-0/result.json", "tricks-0/traces/kept"]
    assert {name: mode for name, mode in modes.items() if mode != "drwxr-xr-x"} == dict.fromkeys(kept, "-rw-r--r--")
    evaluation("bundle", "run")


def test_a_pack_reaches_its_declared_hosts_through_the_proxy_and_nothing_else(evaluation, docker, serve):
    model, operators_proxy, on_bridge = serve(), serve(), serve(docker.bridge_address)
    evaluation.freeze(online=("online", {"do": "reach", "port": model.server_port, "bridge": on_bridge.address}))

    done = evaluation.run("--route", f"model.test={model.address}", env={"HTTPS_PROXY": operators_proxy.address})

    assert model.seen == ["/tunnel", "/plain?key=hidden"]
    assert (operators_proxy.seen, on_bridge.seen) == (["api.test:443", "/chained"], [])
    for name in ("tunnel", "plain", "chained"):
        assert evaluation.text(f"runs/online-0/{name}").endswith("hello")
    for name in ("undeclared", "own"):
        assert " 403 " in evaluation.text(f"runs/online-0/{name}")
    assert {evaluation.text(f"runs/online-0/{name}") for name in ("direct", "loopback")} == {"no connection\n"}
    assert devices(evaluation, "online-0") == ["lo"]
    assert [(entry["host"], entry["result"]) for entry in evaluation.lines("runs/online-0.egress.log")] == [
        ("model.test", "allowed"),
        ("model.test", "allowed"),
        ("api.test", "allowed"),
        ("sub.model.test", "denied"),
        ("localhost", "denied"),
    ]
    assert "hidden" not in evaluation.text("runs/online-0.egress.log")
    assert "it was denied localhost, sub.model.test" in done.stderr
    environment = json.loads(evaluation.text("environment.json"))
    assert environment["egress_enforced"] is True and len(environment["proxy_digests"]) == 1


def test_the_proxy_reaches_no_other_address_of_this_machine(docker, serve, tmp_path_factory):
    server, path = serve(docker.bridge_address), tmp_path_factory.mktemp("proxy") / "socket"
    # The address stands for a declared name that resolves to it.
    with EgressProxy(path, [docker.bridge_address], {}, io.BytesIO()), socket.socket(socket.AF_UNIX) as pack:
        pack.connect(str(path))
        pack.sendall(f"GET http://{server.address}/ HTTP/1.1\r\n\r\n".encode())
        assert b" 403 " in pack.recv(100)
    assert server.seen == []


def test_unenforced_egress_gives_the_whole_network_and_says_so(evaluation, docker, serve):
    server = serve(docker.bridge_address)
    params = {"do": "direct", "bridge": server.address}
    evaluation.freeze(online=("online", params), offline=("plain", params))

    evaluation.run("--allow-unenforced-egress")

    assert server.seen == ["/direct"] and devices(evaluation, "offline-0") == ["lo"]
    assert json.loads(evaluation.text("environment.json"))["egress_enforced"] is False


def test_a_timeout_and_an_interrupt_leave_no_container(evaluation, docker):
    evaluation.freeze(slow=("online", {"do": "wait"}))
    before = evaluation.containers()

    late = evaluation("run", "run", "-o", "late", "--timeout", 1, expect=1)
    arguments = ("eval", "run", "run", "-o", "run")
    with evaluation.touchstone.start(*arguments, cwd=evaluation.folder, env=evaluation.env) as child:
        try:
            wait_until(lambda: list(evaluation.out.glob("runs/.*/output/items.jsonl")))
            pack = docker.inspect(docker("ps", "-q", "-f", "label=touchstone.eval=slow-0").stdout.split()[0])
        finally:
            child.send_signal(signal.SIGINT)
        child.communicate()

    assert "it was killed after 1 s" in late.stderr
    assert '"termination": "timeout"' in (evaluation.folder / "late/ledger/RUNLOG.jsonl").read_text()
    limits = [pack["HostConfig"][name] for name in ("Memory", "MemorySwap", "NanoCpus", "PidsLimit")]
    assert limits == [64 << 20, 64 << 20, 10**9, 32] and pack["Config"]["User"] == f"{os.getuid()}:{os.getgid()}"
    assert child.returncode == 130 and set(evaluation.containers()) <= set(before)
    assert evaluation.lines("ledger/RUNLOG.jsonl")[-1]["event"] == "unit_started"
    assert sorted(path.name for path in (evaluation.out / "runs").iterdir()) == ["slow-0", "slow-0.egress.log"]
    assert "cannot resume" in evaluation.run(expect=1).stderr


def test_an_image_without_a_manifest_cannot_be_frozen(evaluation):
    pack = {"id": "bare", "image": evaluation.env["TOUCHSTONE_BASE_IMAGE"]}
    plan = {"plan_name": "test", "access_tier": "any", "systems": {}, "packs": [pack]}
    (evaluation.folder / "plan.yaml").write_text(json.dumps(plan))

    done = evaluation("freeze", "plan.yaml", "-o", "run", "--json", expect=1)

    assert done.json()["problems"][0]["code"] == "pack_manifest_missing" and not evaluation.out.exists()
