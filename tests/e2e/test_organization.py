"""From an organization on Gitea to tested pull requests, by the tutorial's commands and nothing else."""

import json
import ssl
import subprocess
from pathlib import Path

import yaml

from tests.support.cli import BIN
from tests.support.git import write_files
from tests.support.registries.tunnel import tunnel
from touchstone.fleet.names import service_name

KEY = "made-up-model-key"
PYTHON_TEST = "import mean, six\n\ndef test_{0}():\n    assert mean.mean({1}) == 2\n"
NODE_TEST = """require('is-number')
require('node:test')('{0}', () => require('assert').equal(require('./mean')({1}), 2))
"""
PYTHON = {
    "mean.py": "def mean(values):\n    return sum(values) / 2\n",
    "test_two.py": PYTHON_TEST.format("two", [1, 3]),
}
NODE = {
    "mean.js": "module.exports = (values) => values.reduce((a, b) => a + b) / 2\n",
    "two.test.js": NODE_TEST.format("two", [1, 3]),
    "package.json": json.dumps({"scripts": {"test": "node --test"}, "dependencies": {"is-number": "^7"}}),
}
UV = '[project]\nname = "mean"\nversion = "1"\nrequires-python = ">=3.11"\ndependencies = ["six"]\n'
POETRY = '[tool.poetry]\npackage-mode = false\ndependencies = { python = "^3.11", six = "*" }\n'
# For each package manager: its files, the command that locks them, and its test gate.
PROJECTS = {
    "uv": (
        {**PYTHON, "pyproject.toml": f'{UV}[dependency-groups]\ndev = ["pytest"]\n'},
        f"{BIN}/uv lock",
        "uv run pytest",
    ),
    "poetry": (
        {**PYTHON, "pyproject.toml": f'{POETRY}group.dev.dependencies.pytest = "*"\n'},
        "true",
        "poetry run pytest",
    ),
    "pip": ({**PYTHON, "requirements.txt": "six\n"}, "true", "python -m pytest"),
    "npm": (NODE, "npm install --package-lock-only", "npm run test"),
    "pnpm": (NODE, "pnpm install --lockfile-only", "pnpm run test"),
}


def locked(folder, files, command):
    write_files(folder, files)
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return {file.name: file.read_text() for file in folder.iterdir() if file.is_file()}


def conversation(files):
    if "mean.py" in files:
        fix, test, text = "sed -i 's,/ 2,/ len(values),' mean.py", "test_three.py", PYTHON_TEST
    else:
        fix, test, text = "sed -i 's,/ 2,/ values.length,' mean.js", "three.test.js", NODE_TEST
    finding = dict.fromkeys(("title", "commit_subject", "summary", "rationale"), "Divide by the count")
    return [
        {"shell": f"{fix} && cat > {test} <<'END'\n{text.format('three', [1, 2, 3])}END"},
        {"final": {"status": "proposed", "risk": "low", "tests": [test], **finding}},
        {"final": {"verdict": "approve", "reason": "It divides by the count."}},
    ]


def connect(fleet, models, proxy):
    """Stands in for the internet: each member gets its scripted model, and a proxy to the package registries."""
    trusted = fleet.folder.parent / "trusted.crt"
    system = Path(ssl.get_default_verify_paths().cafile).read_bytes()
    trusted.write_bytes(system + (fleet.folder.parent / "test.crt").read_bytes())
    network = {"HTTPS_PROXY": proxy, "NO_PROXY": f"localhost,127.0.0.1,{fleet.docker.bridge_address}"}
    network |= dict.fromkeys(("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"), "/etc/trusted.crt")
    services = {
        service_name(slug): {
            "volumes": [f"{trusted}:/etc/trusted.crt:ro"],
            "environment": {**network, "ANTHROPIC_BASE_URL": model.url},
        }
        for slug, model in models.items()
    }
    (fleet.folder / "compose.override.yaml").write_text(yaml.safe_dump({"services": services}))


def follow_the_tutorial(fleet, gitea, token, conversations):
    """Gives what `fleet validate` printed, once every member has had its first wake."""

    def touchstone(*args, **options):
        return fleet.touchstone(*args, cwd=fleet.folder, env=fleet.docker.env | token, expect=0, **options).stdout

    with tunnel(fleet.docker.bridge_address) as proxy:
        connect(fleet, {slug: fleet.model(steps, KEY) for slug, steps in conversations.items()}, proxy)
        touchstone("fleet", "init", "--organization", fleet.name, "--provider", "gitea", "--forge-url", gitea.url)
        touchstone("sync", "--pr")
        touchstone("sync", "--merge")
        touchstone("sync", "--compose")
        fleet.remove_afterwards()
        secrets = f"GITEA_TOKEN={token['GITEA_TOKEN']}\nANTHROPIC_API_KEY={KEY}\n"
        touchstone("fleet", "secret", "set", "GITEA_TOKEN", "ANTHROPIC_API_KEY", stdin=secrets)
        validated = touchstone("fleet", "validate")
        fleet.compose("up", "--detach")
        for slug in conversations:
            assert "wake done (exit 0)" in (log := fleet.wait_for_wake(slug, seconds=900)), log
    return validated


def test_five_package_managers_reach_proven_pull_requests_in_seven_commands(compose_fleet, reachable_gitea, tmp_path):
    fleet, gitea = compose_fleet, reachable_gitea
    gitea.api("POST", "/orgs", {"username": fleet.name})
    repositories = {
        name: gitea.create(tmp_path / name, locked(tmp_path / f"{name}.lock", files, lock), organization=fleet.name)
        for name, (files, lock, _) in PROJECTS.items()
    }
    conversations = {repositories[name].slug: conversation(files) for name, (files, *_) in PROJECTS.items()}

    validated = follow_the_tutorial(fleet, gitea, repositories["uv"].env, conversations)

    assert "5 passed" in validated
    for name, repository in repositories.items():
        settings, fix = repository.pull_requests()
        assert (settings.state, fix.state, fix.draft) == ("merged", "open", False)
        assert "### Proof: proven" in fix.body and PROJECTS[name][2] in fix.body
        # The toolchains came with the image.
        assert "installing" not in fleet.logs(repository.slug)
    images = {name: fleet.docker.inspect(fleet.container(each.slug))["Image"] for name, each in repositories.items()}
    assert images["uv"] == images["pip"] != images["npm"]
