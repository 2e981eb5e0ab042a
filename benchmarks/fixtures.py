"""The repositories, fleets and stub programs that are measured against."""

import json
import subprocess
from collections.abc import Mapping
from pathlib import Path

from benchmarks.subject import TIMEOUT_SECONDS, Subject
from touchstone.config.locate import CONFIG_NAME
from touchstone.fleet.project.loader import load_project
from touchstone.fleet.project.member import FRAGMENT_PATH, MINIMAL_CONFIG

_FINDING = {
    "status": "proposed",
    "risk": "low",
    "title": "Make add() add",
    "commit_subject": "Make add() add",
    "summary": "add() subtracted its arguments.",
    "rationale": "add(1, 2) gave -1.",
}
# Our command engine names the result's file in a variable; the peer calls this script as it would Codex.
_AGENT = f"""#!/bin/sh
result=$TOUCHSTONE_RESULT phase=audit
while [ $# -gt 0 ]; do
  case $1 in
    -C|--cd) cd "$2" ;;
    -o|--output-last-message) last=$2 ;;
    read-only) phase=review ;;
  esac
  shift
done
if [ $phase = review ]; then
  echo '{{"verdict": "approve", "reason": "The sum is now right."}}' > "${{result:-$last}}"
elif [ -e app.py ]; then
  printf 'def add(a, b):\\n    return a + b\\n' > app.py
  echo '{json.dumps(_FINDING)}' > "${{result:-.audit-finding.json}}"
else
  echo '{{"status": "none", "summary": "All is well."}}' > "${{result:-.audit-finding.json}}"
fi
"""
_GH = "#!/bin/sh\necho '[]'\n"
_GIT_CONFIG = "[user]\nname = Benchmark\nemail = benchmark@example.invalid\n[gc]\nauto = 0\n"
_LOOP = 'brief = "builtin:code-audit"\nlabel = "bot:audit"\nschedule = "weekly@SUN,02:00"\n'
FAULTY_APP = {"app.py": "def add(a, b):\n    return a - b\n"}


def write(folder: Path, files: Mapping[str, str]) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content, encoding="utf-8")


def furnish(subject: Subject) -> None:
    write(subject.folder, {"bin/codex": _AGENT, "bin/gh": _GH, "home/.gitconfig": _GIT_CONFIG})
    for stub in (subject.folder / "bin").iterdir():
        stub.chmod(0o755)


def repository(subject: Subject, name: str, files: Mapping[str, str]) -> Path:
    """A checkout whose origin is a bare repository beside it."""
    checkout, origin = subject.folder / name, str(subject.folder / f"{name}.git")
    write(checkout, files)
    for arguments in (
        ("init", "--bare", "--initial-branch=main", origin),
        ("init", "--initial-branch=main"),
        ("add", "--all"),
        ("commit", "--message=Begin"),
        ("remote", "add", "origin", origin),
        ("push", "--set-upstream", "origin", "main"),
    ):
        command = ["git", *arguments]
        subprocess.run(
            command, cwd=checkout, env=subject.environment, check=True, capture_output=True, timeout=TIMEOUT_SECONDS
        )
    return checkout


def member(subject: Subject, name: str, files: Mapping[str, str]) -> Path:
    forge = 'required_workflows = ["tests.yml"]' if subject.is_peer else 'provider = "local"'
    return repository(subject, name, {**files, **configuration(subject, name, f"acme/{name}", forge)})


def configuration(subject: Subject, name: str, slug: str, forge: str) -> dict[str, str]:
    """Its agent repairs `FAULTY_APP`, and otherwise finds nothing."""
    if subject.is_peer:
        engine = 'name = "codex"\nmodel = "stub"'
    else:
        body = json.dumps(_AGENT)
        engine = f'name = "command"\nargv = ["sh", "-c", {body}]\nreview_argv = ["sh", "-c", {body}, "sh", "read-only"]'
    settings = (
        f'version = 2\ngenerated = ".touchstone/generated.toml"\nstate_dir = "../{name}-state"\n'
        f'[project]\npath = "."\n[forge]\nslug = "{slug}"\n{forge}\n[engine]\n{engine}\n[loop.code]\n{_LOOP}'
    )
    generated = '[target.app]\npath = "."\nprofiles = ["generic"]\n'
    return {"touchstone.toml": settings, ".touchstone/generated.toml": generated}


def fleet(subject: Subject, name: str, size: int, *, synced: bool = False) -> Path:
    """Every tenth member has an override. Once `synced`, each has its own file and our fragment."""
    folder = subject.folder / name
    lines = [
        'version = 1\nname = "acme"\n[defaults.engine]\nname = "codex"\nmodel = "stub"',
        f'[defaults.forge]\nrequired_workflows = ["tests.yml"]\n[defaults.loop.code]\n{_LOOP}',
    ]
    for number in range(size):
        (folder / f"repos/app-{number}").mkdir(parents=True)
        lines.append(f'[member."acme/app-{number}"]\npath = "repos/app-{number}"')
        if number % 10 == 0:
            lines.append(f"overrides.loop.code.priority = {number + 1}")
    write(folder, {"project.toml": "\n".join(lines) + "\n"})
    for each in load_project(folder / "project.toml", None).members if synced else ():
        assert each.checkout
        write(each.checkout, {CONFIG_NAME: MINIMAL_CONFIG.decode(), FRAGMENT_PATH: each.fragment.decode()})
    return folder


def monorepo(subject: Subject, size: int) -> Path:
    """An npm workspace in which each package needs the one before it."""
    root = {"name": "root", "private": True, "workspaces": ["packages/*"]}
    files = {"package.json": json.dumps(root), "package-lock.json": '{"lockfileVersion": 3, "packages": {}}'}
    for number in range(size):
        needs = {"react": "18.3.1", "typescript": "5.6.2"} | ({f"part-{number - 1}": "*"} if number else {})
        package = {"name": f"part-{number}", "dependencies": needs, "scripts": {"test": "vitest run"}}
        files[f"packages/part-{number}/package.json"] = json.dumps(package)
        files[f"packages/part-{number}/tsconfig.json"] = "{}"
        files[f"packages/part-{number}/src/index.ts"] = "export {};\n"
    return repository(subject, "monorepo", files)
