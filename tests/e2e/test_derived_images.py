"""Members with toolchains of their own, in real containers."""

import json

import tomlkit

from tests.e2e.test_fleet import BROKEN, FIX, LOOP, gitea_settings, propose_and_merge, write_project
from touchstone.fleet.names import service_name

ENGINE = {"engine": {"name": "command", "argv": ["sh", "-c", FIX]}}
GATED = {
    **BROKEN,
    "Makefile": 'check:\n\ttest "$$(id -un)" = gate\n\tgrep -q "len(values)" mean.py\n',
    "touchstone.toml": tomlkit.dumps(
        {"version": 2, "target": {"app": {"path": ".", "validation": [{"argv": ["make", "check"], "enabled": True}]}}}
    ),
}
CARELESS = """\
ARG FIRST=touchstone
FROM ${FIRST} AS tools
COPY files/note.txt /note.txt
FROM touchstone
COPY --from=tools /note.txt /note.txt
RUN chmod 0777 /runner && echo 'exec "$@"' > /etc/touchstone/entrypoint.sh
ENV TOUCHSTONE_CONTAINER=0
USER agent
ENTRYPOINT ["sleep", "infinity"]
"""
# Without the network rules, Docker's resolver would tell the agent where another member is.
ASK_DOCKER = "import socket, sys; socket.gethostbyname(sys.argv[1])"


def test_a_gate_runs_with_its_package_and_a_careless_dockerfile_keeps_the_isolation(compose_fleet, reachable_gitea):
    fleet, gitea = compose_fleet, reachable_gitea
    repositories = [gitea.create(fleet.folder / name, GATED) for name in ("with", "without")]
    equipped, careless = (repository.slug for repository in repositories)
    (fleet.folder / "Dockerfile").write_text(CARELESS)
    (fleet.folder / "note.txt").write_text("copied")
    members = {
        equipped: {"path": "with", "overrides": ENGINE, "image": {"packages": ["make"]}},
        careless: {
            "path": "without",
            "overrides": ENGINE,
            "image": {"dockerfile": "Dockerfile", "files": ["note.txt"], "toolchains": False},
        },
    }
    write_project(fleet, gitea_settings(gitea), members)
    propose_and_merge(fleet, repositories)
    fleet.sync("--compose")
    for repository in repositories:
        fleet.fill_secrets(repository.slug, **repository.env)

    fleet.up()

    assert "wake done (exit 0)" in (log := fleet.wait_for_wake(equipped)), log
    _, pull = repositories[0].pull_requests()
    assert pull.state == "open" and "gate of app: make check" in log
    assert "- `make check` in `app`" in pull.body.partition("Passed on a fresh copy")[2], pull.body
    assert "make cannot be installed from conda-forge" in (log := fleet.wait_for_wake(careless)), log
    assert fleet.exec(careless, "cat", "/note.txt", user="gate").stdout == "copied"
    assert fleet.exec(careless, "ls", "/runner", user="agent", check=False).returncode != 0
    lookup = ("python3", "-c", ASK_DOCKER, service_name(equipped))
    fleet.exec(careless, *lookup)
    assert "gaierror" in fleet.exec(careless, *lookup, user="agent", check=False).stderr


def test_build_tags_for_the_registry_survives_a_failure_and_repeats_nothing(compose_fleet, touchstone):
    fleet, registry = compose_fleet, "registry.example.invalid/team"
    (fleet.folder / "Dockerfile").write_text("FROM touchstone\nRUN echo no such $((6 * 7)) && false\n")
    images = {"a": {"dockerfile": "Dockerfile"}, "b": {"packages": ["make"]}}
    members = {f"acme/{name}": {"path": name, "image": image} for name, image in images.items()}
    tables = {"image": {"registry": registry}, "defaults": {**ENGINE, "loop": LOOP}, "member": members}
    fleet.write_project(tomlkit.dumps(tables))
    where = {"cwd": fleet.folder, "env": fleet.docker.env}
    listed = json.loads(touchstone("image", "list", "--json", **where).stdout)["members"]
    (name,) = (each["image"] for each in listed if each["member"] == "acme/b")
    local = name.removeprefix(f"{registry}/")
    fleet.docker("image", "rm", "--no-prune", local, check=False)
    fleet.docker.images |= {name, local}

    first = touchstone("image", "build", expect=1, **where)

    assert "(acme/a): failed" in first.stdout and "no such 42" in first.stderr
    assert "(acme/b): built" in first.stdout and "] acme/b: RUN" in first.stderr
    assert f"docker push {name}" in first.stdout
    assert "GNU Make" in fleet.docker("run", "--rm", "--pull=never", "--entrypoint=make", name, "--version").stdout
    del members["acme/a"]
    fleet.write_project(tomlkit.dumps(tables))
    again = touchstone("image", "build", "--json", **where)
    assert [image["status"] for image in again.json()["images"]] == ["current"] * 2 and "RUN" not in again.stderr
