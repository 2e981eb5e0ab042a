"""Touchstone installed away from its source, which is then deleted."""

import os
import re
import shutil
import site
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest
import yaml

from tests.support.git import commit_files, git

ROOT = Path(__file__).parents[2]
SOURCE = ("src", "images", "templates", "pyproject.toml", "README.md", ".gitignore")


def run(*argv, **options):
    done = subprocess.run([*map(str, argv)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def from_wheel(source):
    """By way of a source distribution, as `build` does by default."""
    run(sys.executable, "-m", "build", "--no-isolation", source)
    return next(source.glob("dist/*.whl"))


def from_git_url(source):
    git(source, "init", "--quiet")
    commit_files(source, {})
    return f"git+{source.as_uri()}"


def link_runtime_dependencies(packages):
    """Only those, so that a dependency which the package forgot to declare is missed."""
    locked = re.findall(r"^([\w-]+)==", (ROOT / "images/requirements/runtime.txt").read_text(), re.MULTILINE)
    for distribution in (found for name in locked for found in metadata.distributions(name=name)):
        for file in distribution.files:
            link = Path(os.path.normpath(packages / file))
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(file.locate())


@pytest.fixture(scope="module", params=[from_wheel, from_git_url])
def installed(request, tmp_path_factory):
    """The environment's folder. It borrows from this one, so no network is needed."""
    source, environment = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("environment")
    for name in SOURCE:
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, source / name)
    run(sys.executable, "-m", "venv", "--without-pip", environment)
    packages = next(environment.glob("lib/*/site-packages"))
    (packages / "borrowed.pth").write_text(site.getsitepackages()[0])
    options = ("--no-index", "--no-deps", "--no-build-isolation", "--ignore-installed")
    run(environment / "bin/python", "-m", "pip", "install", *options, request.param(source))
    shutil.rmtree(source)
    (packages / "borrowed.pth").unlink()
    link_runtime_dependencies(packages)
    where = run(environment / "bin/python", "-c", "import touchstone; print(touchstone.__file__)")
    assert where.startswith(str(packages))
    return environment


def test_the_demo_runs(installed, touchstone, tmp_path):
    env = {**touchstone.env, "TMPDIR": str(tmp_path)}

    run(installed / "bin/touchstone", "demo", cwd=touchstone.home, env=env)

    branches = [ref for ref in tmp_path.rglob("refs/heads/touchstone/*") if "fleet-" not in ref.name]
    assert branches


def test_it_renders_the_image_that_the_source_checkout_does(installed, touchstone, tmp_path):
    sync = ("sync", "--project", ROOT / "touchstone-project.example.toml", "--compose")

    run(installed / "bin/touchstone", *sync, cwd=tmp_path, env=touchstone.env)

    touchstone(*sync, "--check", cwd=tmp_path, expect=0)
    services = yaml.safe_load((tmp_path / "compose.yaml").read_text())["services"].values()
    (context,) = (tmp_path / service["build"]["context"] for service in services if "build" in service)
    for name in ("Dockerfile", "requirements/codex.txt", "touchstone/resources/briefs/review.md"):
        assert (context / name).is_file()
