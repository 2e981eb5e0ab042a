"""The image by itself. Every connection goes to a server that the test starts."""

import json
import socket

import pytest
from testcontainers.core.container import DockerContainer

from tests.support.waiting import wait_until
from touchstone.ports.sandbox import Role

CAPABILITIES = ["CHOWN", "DAC_OVERRIDE", "FOWNER", "KILL", "SETGID", "SETUID", "NET_ADMIN", "SETPCAP"]
NET_ADMIN_AND_SETPCAP = 1 << 12 | 1 << 8
CONNECT = "import socket, sys; socket.create_connection((sys.argv[1], int(sys.argv[2])), 20)"
SERVE_AND_CONNECT = (
    "import socket, sys; server = socket.create_server((sys.argv[1], 0));"
    "socket.create_connection(server.getsockname(), 5)"
)


@pytest.fixture(scope="module")
def container(image):
    """The supervisor is PID 1 here, and its wakes fail for want of a repository."""
    options = {"cap_drop": ["ALL"], "cap_add": CAPABILITIES, "security_opt": ["no-new-privileges"]}
    wanted = DockerContainer(image, **options).with_env("TOUCHSTONE_CONTAINER_INTERVAL_SECONDS", "60")
    with wanted as started:
        running = started.get_wrapped_container()
        wait_until(lambda: b"waking every 60 s" in running.logs(), running.logs)
        yield running


def run(container, *argv, user=0):
    code, output = container.exec_run([*map(str, argv)], user=str(user))
    return code, output.decode().strip()


@pytest.mark.parametrize("role", Role)
def test_a_role_has_its_user_and_cannot_look_into_the_runners_folders(container, role):
    assert run(container, "id", "-un", user=role.value) == (0, role.name.lower().replace("_", "-"))
    assert run(container, "touchstone", "--version", user=role.value)[0] == 0
    for path in ("/state", "/runner", "/proc/1/root/"):
        assert "Permission denied" in run(container, "ls", path, user=role.value)[1]


@pytest.mark.parametrize("role", Role)
def test_only_online_roles_reach_beyond_loopback(container, docker, role):
    with socket.create_server((docker.bridge_address, 0)) as server:
        code, output = run(container, "python3", "-c", CONNECT, *server.getsockname(), user=role.value)

    assert (code == 0) == role.online, output
    assert run(container, "python3", "-c", SERVE_AND_CONNECT, "127.0.0.1", user=role.value)[0] == 0
    at_dns_address = run(container, "python3", "-c", SERVE_AND_CONNECT, "127.0.0.11", user=role.value)
    assert (at_dns_address[0] == 0) == role.online


def test_the_loaded_rules_refuse_link_local_addresses_to_online_roles(container):
    """Read from the kernel, since connecting would reach for the machine's own metadata service."""
    entries = json.loads(run(container, "nft", "--json", "list", "table", "inet", "touchstone")[1])
    rules = [entry["rule"] for entry in entries["nftables"] if "rule" in entry]
    (jump,) = (rule["expr"] for rule in rules if {"jump": {"target": "online"}} in rule["expr"])
    refused = json.dumps([r["expr"][0] for r in rules if r["chain"] == "online" and "reject" in r["expr"][-1]])

    assert jump[0]["match"]["right"]["set"] == [role.value for role in Role if role.online]
    assert '{"addr": "169.254.0.0", "len": 16}' in refused
    assert '{"addr": "fe80::", "len": 10}' in refused
    assert "100.100.100.200" in refused and "168.63.129.16" in refused


def test_the_runner_cannot_change_the_rules(container):
    status = dict(line.split(":\t") for line in run(container, "grep", "^Cap", "/proc/1/status")[1].split("\n"))

    assert int(status["CapEff"], 16) != 0
    assert [name for name, mask in status.items() if int(mask, 16) & NET_ADMIN_AND_SETPCAP] == []


@pytest.mark.parametrize("missing", ["NET_ADMIN", "SETPCAP"])
def test_nothing_starts_unless_the_rules_are_in_place_for_good(docker, image, missing):
    granted = [f"--cap-add={name}" for name in CAPABILITIES if name != missing]

    done = docker("run", "--rm", "--pull=never", "--cap-drop=ALL", *granted, image, "echo", "ran", check=False)

    assert (done.returncode, done.stdout) == (78, "")
    assert "nothing was started" in done.stderr


def test_the_supervisor_as_pid_1_reaps_orphans(container):
    _, orphan = run(container, "sh", "-c", "sleep 0.2 >/dev/null 2>&1 & echo $!")

    assert wait_until(lambda: run(container, "test", "-e", f"/proc/{int(orphan)}")[0] == 1, seconds=60)


def test_the_image_holds_no_unused_cli_and_names_no_engine(container):
    variables = {entry.split("=")[0] for entry in container.image.attrs["Config"]["Env"]}
    packages = run(container, "ls", "/opt/touchstone/site-packages/")[1]

    assert variables == {"PATH", "LANG", "TOUCHSTONE_CONTAINER", "TOUCHSTONE_STATE"}
    assert "pydantic" in packages and "claude" not in packages and "codex" not in packages


def test_the_image_has_time_zones_and_bytecode(container):
    code = (
        "import os, zoneinfo, touchstone.cli.main as main; zoneinfo.ZoneInfo('Australia/Lord_Howe');"
        "assert os.path.exists(main.__cached__)"
    )

    assert run(container, "python", "-B", "-c", code) == (0, "")
