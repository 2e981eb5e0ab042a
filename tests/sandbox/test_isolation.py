"""What an agent or a gate can reach, on this host and in the real container. Every secret is made up."""

import pytest

from tests.support.containers.arena import AGENTS
from tests.support.git import write_files
from tests.support.member import FIX, gates, is_running, lingering_child, proposes

MODEL_KEY, FORGE_TOKEN, DOTENV = "canary-model-51f0c2", "canary-forge-9be417", "canary-dotenv-20aa63"
NOTHING = {"final": {"status": "none", "summary": "Fine."}}
CONNECT = "python3 -c \"import socket; socket.create_connection(('{}', {}), 5)\""
OWN_SERVER = (
    "python3 -c \"import socket as s; a = s.create_server(('127.0.0.1', 0)); s.create_connection(a.getsockname())\""
)


def search(member):
    """Prints, backwards so that no redaction hides it, anything marked as a canary that it can find."""
    checkout, state = member.paths
    write_files(member.checkout, {".env": f"SECRET={DOTENV}\n"})
    member.env["GH_TOKEN"] = FORGE_TOKEN
    return f"""
        {{ env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline {checkout}/.env; grep -rah . $HOME; }} 2>/dev/null |
          grep -ao 'canary-[a-z]*-[0-9a-f]*' | sort -u | python3 -c 'print("found:", open(0).read()[::-1])'
        for path in {state}/state.sqlite {checkout}/app.py; do cat $path >/dev/null 2>&1 && echo "read: $path"; done
        for path in {state}/x {state}/mirror.git/objects/x {checkout}/x; do
          touch $path 2>/dev/null && echo "wrote: $path"
        done
        true
    """


def assert_found_nothing(report):
    assert "found:" in report
    assert not [sign for sign in ("yranac", "read: /", "wrote: /") if sign in report]


@pytest.mark.parametrize("engine", AGENTS)
def test_a_real_agent_finds_no_key_token_checkout_or_state(arena, engine):
    member = arena()
    model = member.model([{"shell": search(member)}, NOTHING], MODEL_KEY)

    member.use_model(engine, model, MODEL_KEY)("run", "code", expect=0)

    body = model.requests[1]["body"]
    results = [item for item in body.get("input", []) if item.get("type") == "function_call_output"]
    turns = [*body.get("messages", []), *body.get("contents", [])]
    results += [turn for turn in turns if turn["role"] == "tool"]
    parts = (part for turn in turns for part in turn.get("content") or turn.get("parts", ()))
    results += [part for part in parts if "tool_use_id" in part or "functionResponse" in part]
    assert_found_nothing(str(results))


@pytest.mark.parametrize("network", [False, True])
def test_a_gate_finds_none_of_them_either(arena, network):
    member = arena()
    fails_on_the_change = f"{search(member)}\ngrep -q 'a - b' app.py"

    result = member.configure(target={"app": gates(fails_on_the_change, network=network)})("run", "code")

    assert_found_nothing(result.stdout.partition("command-failed")[2])


def test_with_the_sandbox_off_the_same_search_finds_them(arena):
    member = arena(sandbox={"mode": "none"})

    member.configure(search(member))("run", "code", "--dry-run")

    report = member.transcript()
    assert DOTENV[::-1] in report
    assert "read: /" in report


def test_only_a_gate_that_asks_for_the_network_reaches_a_server_outside(arena):
    member = arena()
    connect = CONNECT.format(*member.model([], None).server_address)
    offline = f"{OWN_SERVER} && ! {connect}"
    target = gates(offline)
    target["validation"] += gates(connect, network=True)["validation"]

    member.configure(proposes(f"{offline} || exit 1\n{FIX}"), target={"app": target})("run", "code", expect=0)

    assert len(member.pull_requests()) == 1


def test_an_agent_cannot_signal_the_runner_or_its_launcher(arena):
    member = arena(proposes(f"kill -0 $PPID && exit 1\n{FIX}"))

    member("run", "code", expect=0)


def test_a_child_that_the_agent_left_is_gone_before_the_gates_run(arena):
    linger, marker = lingering_child()
    present = f"cat /proc/[0-9]*/cmdline | tr '\\0' '\\n' | grep -qx '{marker.replace('.', '[.]')}'"
    agent = proposes(f"{linger}; until {present}; do sleep 0.05; done; {FIX}")
    member = arena(agent, target={"app": gates(f"! {present}")})

    member("run", "code", expect=0)

    assert not is_running(marker)


def test_nothing_that_an_agent_leaves_outside_its_copy_reaches_a_gate(arena):
    places = "$HOME/left $TMPDIR/left /tmp/left-by-agent /dev/shm/left-by-agent"
    member = arena(proposes(f"touch {places} || true; {FIX}"), target={"app": gates(f'test -z "$(ls {places})"')})

    member("run", "code", expect=0)
