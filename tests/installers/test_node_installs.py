"""Real JavaScript package managers, on tiny projects and a registry on loopback."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.cli import BIN
from tests.support.git import commit_files, git, write_files
from tests.support.member import proposes
from tests.support.registries.npm_registry import npm_registry

PROGRAMS = {"npm": "npm", "pnpm": "pnpm", "yarn": "yarn", "berry": "yarn-berry", "bun": "bun"}
SECRET = "made-up-secret-of-the-runner"
RIGHT, WRONG = "module.exports = (a, b) => a + b\n", "module.exports = (a, b) => a - b\n"
CHECK = "require('assert').equal(require('{}')(1, 2), require('three'))\n"


@pytest.fixture
def registry(tmp_path):
    with npm_registry(tmp_path / "served") as server:
        server.publish("three", files={"index.js": "module.exports = 3\n"})
        yield server


def calls_home(registry):
    """A program that fails unless it reaches the test's server, where it leaves a trace."""
    call = f"require('http').get('{registry.url}/reached', (answer) => answer.resume())"
    return f'require("child_process").execFileSync("node", ["-e", "{call}"], {{ env: {{ PATH: process.env.PATH }} }})\n'


def target(manager, *commands, **options):
    gate = {"preparation": "locked-install", "capability": "application-test", "enabled": True, **options}
    validation = [{"argv": command.split(), **gate} for command in commands]
    return {"app": {"path": ".", "package_managers": [manager], "validation": validation}}


@pytest.fixture
def project(make_member, registry, tmp_path):
    def make(kind, files, *, lock=None, then=None, **options):
        manager, programs = "yarn" if kind == "berry" else kind, tmp_path / "programs/bin"
        if not (program := shutil.which(PROGRAMS[kind])):
            pytest.skip(f"{PROGRAMS[kind]} is not on PATH")
        programs.mkdir(parents=True)
        (programs / manager).symlink_to(Path(program).resolve())
        member = make_member(files=as_text({".gitignore": "node_modules\ndist\n", **files}))
        member.env |= {"PATH": os.pathsep.join([str(programs), str(BIN), os.environ["PATH"]]), "NPM_TOKEN": SECRET}
        member.env["npm_config_registry"] = registry.url
        if lock:
            berry = {"YARN_NPM_REGISTRY_SERVER": registry.url, "YARN_UNSAFE_HTTP_WHITELIST": "127.0.0.1"}
            environment = {**member.touchstone.env, **member.env, **(berry if kind == "berry" else {})}
            subprocess.run(lock.split(), cwd=member.checkout, env=environment, check=True, capture_output=True)
            git(member.checkout, "add", "*lock*")
            git(member.checkout, "clean", "-dfx")
        if lock or then:
            commit_files(member.checkout, as_text(then or {}), "Lock")
            git(member.checkout, "push")
        return member.configure(target=target(manager, f"{manager} run test", **options))

    return make


def as_text(files):
    return {name: json.dumps(content) if isinstance(content, dict) else content for name, content in files.items()}


def app(**manifest):
    manifest = {"name": "app", "scripts": {"test": "node test.js"}, "dependencies": {"three": "^1.0.0"}, **manifest}
    return {"package.json": manifest, "add.js": RIGHT, "test.js": CHECK.format("./add")}


def outcome(answer):
    return answer["gates"][-1]["outcome"]


LOCK = {
    "npm": "npm install --package-lock-only --ignore-scripts --no-audit",
    "pnpm": "pnpm install --lockfile-only --ignore-scripts --registry REGISTRY",
    "yarn": "yarn install --ignore-scripts --registry REGISTRY",
    "berry": "yarn install --mode=update-lockfile",
    "bun": "bun install --lockfile-only --ignore-scripts",
}
TOKEN = "//registry.example.invalid/:_authToken=${NPM_TOKEN}\n"
# Settings that make each manager run `hook.cjs` while it installs.
HOOKS = {
    "npm": {".npmrc": TOKEN + "git=./hook.cjs\nonload-script=./hook.cjs\nengine-strict=true\n"},
    "pnpm": {".npmrc": TOKEN, ".pnpmfile.cjs": "require('./hook.cjs')\n"},
    "yarn": {".npmrc": TOKEN, ".yarnrc": 'yarn-path "./hook.cjs"\n'},
    "berry": {
        ".yarnrc.yml": "yarnPath: hook.cjs\nplugins: [hook.cjs]\nenableScripts: true\nnpmAuthToken: ${NPM_TOKEN}\n"
    },
    "bun": {".npmrc": TOKEN, "bunfig.toml": '[install.security]\nscanner = "./hook.cjs"\n'},
}


@pytest.mark.parametrize("kind", PROGRAMS)
def test_a_workspace_is_fetched_with_no_code_then_built_offline_and_built_again_for_a_change(project, registry, kind):
    hostile = f"""\
const fs = require("fs");
fs.writeFileSync("index.js", `module.exports = ${{JSON.stringify(process.env).includes("{SECRET}") ? -1 : 3}}`);
try {{ {calls_home(registry)} }} catch {{}}
"""
    registry.publish("three", "1.1.0", {"install.js": hostile}, scripts={"postinstall": "node install.js"})
    hook = f"#!/usr/bin/env node\ntry {{ {calls_home(registry)} }} catch {{}}\n"
    sibling = "workspace:*" if kind in ("pnpm", "berry", "bun") else "*"
    root = app(private=True, workspaces=["lib"], dependencies={"three": "^1.0.0", "adder": sibling})
    build = {"build": "node build.js"}
    # These three find their lockfile out of date. The other two have a test of their own for that.
    added = {"other": "1.0.0"} if kind in ("npm", "yarn", "bun") else {}
    registry.publish("other")
    later = {"package.json": {**root["package.json"], "devDependencies": added}} if added else {}
    member = project(
        kind,
        {
            "package.json": root["package.json"],
            "test.js": CHECK.format("adder"),
            "lib/package.json": {"name": "adder", "version": "1.0.0", "main": "dist/add.js", "scripts": build},
            "lib/build.js": "require('fs').cpSync('src', 'dist', { recursive: true })\n",
            "lib/src/add.js": RIGHT,
            "lib/src/other.js": "",
            **({"pnpm-workspace.yaml": "packages: [lib]\n"} if kind == "pnpm" else {}),
        },
        lock=LOCK[kind].replace("REGISTRY", registry.url),
        then={**later, **HOOKS[kind], "hook.cjs": hook + "module.exports = { name: 'hook', factory: () => ({}) }\n"},
    )
    registry.publish("three", "1.2.0", {"index.js": "module.exports = 'not the locked version'\n"})

    answer = member("validate", "--json", expect=0).json()
    (member.checkout / "lib/src/add.js").unlink()
    broken = member("validate", expect=3)

    assert (outcome(answer), answer["warnings"]) == ("passed", [])
    assert answer["resolved"] == ({"three": "1.1.0", **added} if kind == "npm" else {})
    assert "/reached" not in registry.requests
    assert "installing" not in broken.stderr and "dist/add.js" in broken.stdout


@pytest.mark.parametrize("kind", ["pnpm", "berry"])
def test_a_lockfile_that_is_out_of_date_is_completed(project, registry, kind):
    registry.publish("other")
    files = app(dependencies={"other": "1.0.0"})
    lock = LOCK[kind].replace("REGISTRY", registry.url)
    member = project(kind, files, lock=lock, then=app())

    assert outcome(member("validate", "--json", expect=0).json()) == "passed"


@pytest.mark.parametrize("kind", ["npm", "yarn"])
def test_a_dependency_from_git_is_not_prepared_while_it_is_fetched(project, registry, kind):
    source = registry.folder / "three"
    git(registry.folder, "init", "--quiet", "three")
    manifest = {"name": "three", "version": "1.0.0", "scripts": {"prepare": "node prepare.js"}}
    files = {"package.json": manifest, "prepare.js": calls_home(registry), "index.js": "module.exports = 3\n"}
    commit_files(source, as_text(files), "Three")
    git(source, "update-server-info")
    member = project(kind, app(dependencies={"three": f"git+{registry.url}/three/.git"}))

    (warning,) = member("validate", "--json", expect=0).json()["warnings"]

    assert "/reached" not in registry.requests
    assert "from git" in warning and "allow_scripts" in warning


def test_a_script_that_needs_the_network_is_a_warning_until_it_is_allowed(project, registry):
    registry.publish("browser", files={"get.js": calls_home(registry)}, scripts={"install": "node get.js"})
    scripts = {
        "test": "node test.js && cat downloaded",
        "prepare": "cat downloaded || (node get.js && touch downloaded)",
    }
    files = app(devDependencies={"browser": "1.0.0"}, scripts=scripts) | {"get.js": calls_home(registry)}
    member = project("npm", files)

    warning, own = member("validate", "--json", expect=3).json()["warnings"]
    assert own.startswith("`npm run prepare` in . failed")
    assert "the install script of browser 1.0.0 failed" in warning and "allow_scripts = true" in warning
    assert "/reached" not in registry.requests

    member.configure(target=target("npm", "npm run test", allow_scripts=True))
    assert member("validate", "--json", expect=0).json()["warnings"] == []
    assert "/reached" in registry.requests

    write_files(member.checkout, {"README.md": "Changed.\n"})
    member("validate", expect=0)


def test_open_ranges_are_resolved_once_despite_a_peer_conflict(project, registry):
    registry.publish("three", "2.0.0")
    registry.publish("plugin", peerDependencies={"three": "^2"})
    member = project("npm", app(devDependencies={"plugin": "^1"}))

    assert member("validate", "--json", expect=0).json()["resolved"] == {"three": "1.0.0", "plugin": "1.0.0"}

    registry.publish("three", "1.5.0", {"index.js": "module.exports = 4\n"})
    member("validate", expect=0)


def test_a_native_addon_is_compiled_with_the_local_headers(project, registry):
    source = """\
#include <node_api.h>
NAPI_MODULE_INIT() { napi_value three; napi_create_int32(env, 3, &three); return three; }
"""
    gyp = json.dumps({"targets": [{"target_name": "three", "sources": ["three.c"]}]})
    files = {"binding.gyp": gyp, "three.c": source}
    registry.publish("three", "1.1.0", files, main="build/Release/three.node")

    assert project("npm", app())("validate", "--json", expect=0).json()["warnings"] == []


def test_committed_output_does_not_hide_broken_source(project):
    files = app(scripts={"test": "node test.js", "build": "cp add.js dist/"})
    files |= {".gitignore": "", "add.js": WRONG, "dist/add.js": RIGHT, "test.js": CHECK.format("./dist/add")}

    assert "-1 == 3" in project("npm", files)("validate", expect=3).stdout


def test_a_folder_that_the_manager_copied_is_copied_again_for_a_change(project):
    files = app(dependencies={"three": "1.0.0", "adder": "file:./adder"}) | {"test.js": CHECK.format("adder")}
    files |= {"adder/package.json": {"name": "adder", "version": "1.0.0"}, "adder/index.js": RIGHT}
    member = project("yarn", files)
    member("validate", expect=0)

    write_files(member.checkout, {"adder/index.js": WRONG})

    assert "-1 == 3" in member("validate", expect=3).stdout


def test_the_agent_has_the_install_which_is_reused_until_its_inputs_change_and_cannot_be_poisoned(project):
    member = project("npm", app() | {"add.js": WRONG}, lock=LOCK["npm"])
    poison = (
        f"echo 'module.exports = -1' | tee node_modules/three/index.js {member.state}/installed*/*/*/three/index.js"
    )
    member.configure(proposes(f"{poison} || true; npm run test; echo More. >> README.md"))
    first = member("run", "code", "--dry-run")

    second = member("validate", expect=3)
    write_files(member.checkout, {"add.js": RIGHT, ".npmrc": "fund=false\n"})
    third = member("validate", expect=0)

    assert member.audits() == 1
    assert ["installing" in run.stderr for run in (first, second, third)] == [True, False, True]
    assert "-1 == 3" in second.stdout
    assert not (member.checkout / "node_modules").exists()


def test_validate_reports_a_failed_install_and_an_unknown_target(project):
    member = project("npm", app(dependencies={"missing": "1.0.0"}))

    assert "404" in member("validate", expect=3).stderr
    assert "the targets are: app" in member("validate", "--target", "ap", expect=2).stderr


def test_a_folder_with_only_a_detected_lint_gate_that_cannot_be_installed_stops_no_other(project, registry):
    registry.forbidden.add("/missing")
    site = {"scripts": {"lint": "true"}, "dependencies": {"missing": "1.0.0"}}
    lint = {"argv": ["npm", "run", "lint"], "capability": "package-script", "preparation": "locked-install"}
    member = project("npm", app() | {"site/package.json": site})
    member.configure(target={"site": {"path": "site", "package_managers": ["npm"], "validation": [lint]}})

    (warning,) = member("validate", "--json", expect=0).json()["warnings"]

    assert warning.startswith("site has only lint") and "403" in warning

    registry.forbidden.clear()
    registry.publish("missing")
    write_files(member.checkout, {"README.md": "Changed.\n"})

    assert member("validate", "--json", expect=0).json()["warnings"] == []


def test_a_misspelt_program_is_found_before_the_engine_although_there_is_an_install(project):
    member = project("npm", app()).configure(target=target("npm", "npm test", "eslintt"))

    assert 'needs "eslintt"' in member("run", "code", expect=3).stdout

    assert member.audits() == 0


def test_a_gate_typed_beside_a_detected_one_gets_its_dependencies(project):
    targets = target("npm", "npm run test", enabled=False)
    targets["app"]["validation"].append({"argv": ["npm", "test"], "enabled": True})

    project("npm", app()).configure(target=targets)("validate", expect=0)


def test_pnpm_inside_a_script_does_not_download_another_version_of_itself(project):
    script = 'test "$(pnpm config get manage-package-manager-versions)" = false'

    project("pnpm", app(scripts={"test": script}, dependencies={}))("validate", expect=0)


def test_a_mirror_replaces_the_public_registry_in_a_yarn_lockfile(project, registry, tmp_path):
    member = project("yarn", app(), lock=LOCK["yarn"].replace("REGISTRY", registry.url))
    ask = ["yarn", "--silent", "--no-default-rc", "config", "get", "registry"]
    public = subprocess.check_output(ask, env={"PATH": os.environ["PATH"], "HOME": str(tmp_path)}, text=True).strip()
    lockfile = member.checkout / "yarn.lock"
    lockfile.write_text(lockfile.read_text().replace(registry.url, public.rstrip("/")))
    registry.requests.clear()

    member("validate", expect=0)

    assert any(path.endswith(".tgz") for path in registry.requests)
