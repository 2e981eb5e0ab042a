"""Wakes that find nothing new, each beside the start of a Python that does nothing. The forge is a real Gitea."""

import os
import pkgutil
import shutil
import subprocess
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from benchmarks import fixtures
from benchmarks.container import LeftOut
from benchmarks.subject import Measure, Sample, Subject
from touchstone.core import container
from touchstone.core.hub import KEY_VARIABLE, TOKEN_VARIABLE, URL_VARIABLE, tokens

_KEY = "a-made-up-key-of-thirty-two-characters"
_MOST_FULL_WAKES = 6
servers = ExitStack()
"""Whoever measures closes this afterwards."""


def with_pull_request(subject: Subject) -> tuple[Measure, Measure]:
    return _settled(*_on_gitea(subject, "open", fixtures.FAULTY_APP), pull_requests=1)


def with_local_pull_request(subject: Subject) -> tuple[Measure, Measure]:
    return _settled(subject, fixtures.member(subject, "open-local", fixtures.FAULTY_APP), pull_requests=1)


def in_container(subject: Subject, *, has_hub: bool = False) -> tuple[Measure, Measure]:
    """A container is known by its variables, so this needs no Docker."""
    name = f"contained-{has_hub}".lower()
    subject, checkout = _on_gitea(subject, name, {"README.md": "An app.\n"})
    # The first run is made on the host, where the agent needs no account of its own.
    subject.call(checkout, "run-due")
    slug = f"maintainer/{name}"
    forge = {"provider": "gitea", "url": _gitea().url, "slug": slug}
    variables = {container.FORGE_VARIABLES[key]: value for key, value in forge.items()}
    variables |= {container.MARKER_VARIABLE: "1", "TOUCHSTONE_STATE": f"{checkout}-state", **subject.variables}
    variables |= _join_a_hub(subject, slug) if has_hub else {}
    return _settled(replace(subject, variables=variables), checkout, pull_requests=0)


def _settled(subject: Subject, checkout: Path, *, pull_requests: int) -> tuple[Measure, Measure]:
    """The first few wakes after a change are full ones."""
    for _ in range(_MOST_FULL_WAKES):
        subject.call(checkout, "run-due")
    report = Path(f"{checkout}-state", "report.json").read_text()
    if report.count('"awaiting_') != pull_requests:
        raise SystemExit(f"{checkout} should have {pull_requests} pull requests open:\n{report}")
    python = replace(subject, executable=subject.executable.with_name("python"))

    def wake() -> Sample:
        return subject.time(checkout, "run-due", worked=lambda output: not output)

    return wake, lambda: python.time(checkout, "-c", "pass", worked=lambda output: not output)


@cache
def _gitea() -> Any:
    if shutil.which(os.environ.get("GITEA_BIN", "gitea")) is None:
        raise LeftOut("there is no gitea on PATH")
    # The tests' helpers have no type annotations.
    return servers.enter_context(pkgutil.resolve_name("tests.support.forges.gitea:Gitea")())


def _on_gitea(subject: Subject, name: str, files: dict[str, str]) -> tuple[Subject, Path]:
    forge = f'provider = "gitea"\nurl = "{_gitea().url}"'
    files = files | fixtures.configuration(subject, name, f"maintainer/{name}", forge)
    repository = _gitea().create(subject.folder / name, files, name=name)
    return replace(subject, variables=repository.env), repository.checkout


def _join_a_hub(subject: Subject, slug: str) -> dict[str, str]:
    folder = subject.folder / "hub"
    fixtures.write(folder, {"touchstone-project.toml": f'version = 1\nname = "acme"\n[member."{slug}"]\nurl = "-"\n'})
    argv, env = [str(subject.executable), "hub", "--port=0", "--state=state"], {KEY_VARIABLE: _KEY}
    hub = servers.enter_context(subprocess.Popen(argv, cwd=folder, env=env, stdout=subprocess.PIPE, text=True))
    servers.callback(hub.terminate)
    url = (hub.stdout.readline() if hub.stdout else "").partition(" is at ")[2].partition(",")[0]
    if not url:
        raise SystemExit("the hub did not start")
    return {URL_VARIABLE: url, TOKEN_VARIABLE: tokens.member_token(_KEY, slug)}
