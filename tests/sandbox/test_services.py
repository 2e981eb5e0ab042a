"""A gate's setup command, and real PostgreSQL and Redis servers inside its sandbox."""

import select
import socket
from pathlib import Path

import pytest

from tests.support.git import write_files
from tests.support.kernels import needs_landlock
from tests.support.member import gates
from touchstone.ports.sandbox import NOT_STARTED, Command, Role
from touchstone.sandbox.confinements import Landlock, ReadablePaths, Unconfined
from touchstone.sandbox.launcher import landlock
from touchstone.sandbox.sessions import ConfinedSandbox

pytestmark = needs_landlock
BOTH = ("postgresql", "redis")
CONFINEMENTS = {
    "namespaces": lambda paths: Landlock(paths, landlock.abi(), namespaces=True),
    "no namespaces": lambda paths: Landlock(paths, landlock.OLDEST_ABI, namespaces=False),
    "none": lambda _: Unconfined(),
}
CREATE = ["psql", "-qc", "create table made as select 42"]


@pytest.fixture
def run(request, tmp_path):
    confinement = CONFINEMENTS[getattr(request, "param", "namespaces")](ReadablePaths([], [tmp_path]))
    sandbox, repo = ConfinedSandbox(confinement, tmp_path / "work"), tmp_path / "work/repo"
    repo.mkdir(parents=True)

    def gate(script, role=Role.GATE, **options):
        with sandbox.session(repo, role) as session:
            return session.run(Command(["sh", "-ec", script], 120, **options))

    return gate


def working_in(folder):
    return [link for link in Path("/proc").glob("[0-9]*/cwd") if str(folder) in target_of(link)]


def target_of(link):
    try:
        return str(link.readlink())
    except OSError:
        return ""


@pytest.mark.parametrize("run", CONFINEMENTS, indirect=True)
def test_the_servers_start_then_the_setup_runs_and_all_ends_with_the_gate(run, tmp_path, request):
    script = """
        psql -At "$DATABASE_URL" -c 'select * from made'
        redis-cli -u "$REDIS_URL" incr runs
        psql -Atc "select split_part(pg_read_file('postmaster.pid'), E'\\n', 7)" >&2
    """
    if "namespaces" in request.node.name:
        script += "PGPASSWORD=any psql -At -h localhost -p 5432 -U postgres -c 'select 1'; redis-cli -p 6379 get runs"

    done = run(script, services=BOTH, setup=CREATE)

    assert done.ok, done.output
    assert done.stdout.split() in ([b"42", b"1"], [b"42", b"1", b"1", b"1"])
    assert not working_in(tmp_path)
    segments = [row.split()[:2] for row in Path("/proc/sysvipc/shm").read_text().splitlines()]
    assert done.stderr.decode().split() not in segments


def test_the_users_and_databases_that_the_gates_variables_name_exist(run):
    env = {
        "DATABASE_URL": "postgres://my%20app:p%40ss@127.0.0.1:5544/app%22%3B%0A_t%C3%A9st",
        "OTHER_URL": "postgresql+psycopg://second@localhost:5544/other",
        "REDIS_URL": "redis://:p%20%22w@localhost:7000/2",
    }
    script = """
        psql -At "$DATABASE_URL" -c 'select current_user'
        psql -Atc 'select current_database()'
        psql -At -U second -d other -c 'select current_user'
        redis-cli -p 7000 -a 'p "w' --no-auth-warning ping
    """

    assert run(script, services=BOTH, env=env).output == 'my app\napp";\n_tést\nsecond\nPONG'


@pytest.mark.parametrize("run", ["namespaces", "no namespaces"], indirect=True)
def test_the_users_own_server_at_the_same_port_is_never_used(run):
    with socket.create_server(("127.0.0.1", 0)) as own:
        options = {"services": ["redis"], "env": {"REDIS_URL": f"redis://localhost:{own.getsockname()[1]}"}}

        offline, online = (
            run('redis-cli -u "$REDIS_URL" ping', role, **options) for role in (Role.GATE, Role.ONLINE_GATE)
        )

        assert offline.output == "PONG"
        assert online.code == NOT_STARTED and "name another port" in online.output
        assert not select.select([own], [], [], 0)[0]


@pytest.mark.parametrize(
    ("service", "env", "said"),
    [
        ("redis", {"PATH": "/nowhere"}, "sudo apt-get install redis-server"),
        ("postgresql", {"DATABASE_URL": "postgres://db/app"}, "DATABASE_URL names db; change that to localhost"),
        ("postgresql", {"DATABASE_URL": "postgres://localhost:x/app"}, "DATABASE_URL is not a URL"),
        ("postgresql", {"PGPORT": "99999"}, "PGPORT is not a port number"),
    ],
)
def test_a_service_that_cannot_be_had_names_the_fix(run, service, env, said):
    done = run("echo ran", services=[service], env=env)

    assert (done.code, done.stdout) == (NOT_STARTED, b"")
    assert f"cannot start the service {service}" in done.output and said in done.output


def test_a_server_that_ends_shows_its_log(run, tmp_path):
    write_files(tmp_path, {"bin/redis-server": "#!/bin/sh\necho no memory; exit 3\n"})
    (tmp_path / "bin/redis-server").chmod(0o755)

    done = run("echo ran", services=["redis"], env={"PATH": f"{tmp_path}/bin:/usr/bin:/bin"})

    assert (done.code, done.stdout) == (NOT_STARTED, b"")
    assert "reinstall the server" in done.output and "redis-server ended with exit 3\nno memory" in done.output


@pytest.mark.parametrize(("setup", "code"), [(["sh", "-c", "exit 4"], 4), (["no-such-program"], NOT_STARTED)])
def test_a_failed_setup_says_so_and_the_gate_does_not_run(run, setup, code):
    done = run("echo ran", setup=setup)

    assert (done.code, done.stdout) == (code, b"")
    assert f"setup failed: `{setup[0]}" in done.output


@pytest.mark.parametrize("run", ["no namespaces"], indirect=True)
def test_the_gate_keeps_none_of_the_capabilities_that_started_its_servers(run):
    done = run("grep ^Cap /proc/self/status | grep -v CapBnd | cut -f2 | sort -u", services=["redis"])

    assert done.output == "0" * 16


def test_a_configured_gate_gets_its_service_and_setup(make_member):
    target = gates("redis-cli get seeded | grep yes", services=["redis"], setup=["redis-cli", "set", "seeded", "yes"])

    make_member(target={"app": target})("validate", expect=0)
