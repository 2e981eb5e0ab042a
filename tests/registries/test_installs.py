"""Real package managers install a private package, through the installed command."""

import base64
import hashlib
import json
import os
import shutil
from contextlib import suppress
from pathlib import Path

import httpx2
import pytest

from tests.support.cli import BIN
from tests.support.forges.hosted import MAINTAINER
from tests.support.member import FIX, gates, proposes
from tests.support.registries.registry import (
    NODE_PROJECT,
    TOKEN,
    WHEEL,
    OperatorsProxy,
    Registry,
    installing,
    npm_package,
    wheel,
)
from touchstone.core.credentials import spellings
from touchstone.system import process

PYPROJECT = '[project]\nname = "app"\nversion = "1"\ndependencies = ["acme-three"]\n'
IMPORTS = ["python", "-c", "import acme_three"]
# It is given the token backwards, so that it does not find itself.
SEARCH = """\
import base64, contextlib, itertools, os, pathlib, re, ssl, sys, urllib.request
token, registry = {token!r}[::-1].encode(), {registry!r}
kept, seen = pathlib.Path(__file__).with_name("fetch-environment"), [repr(os.environ).encode()]
pid = os.getpid()
with contextlib.suppress(OSError):
    while pid:
        for name in ("environ", "cmdline"):
            with contextlib.suppress(OSError):
                seen.append(pathlib.Path(f"/proc/{{pid}}/{{name}}").read_bytes())
        if b"touchstone" in seen[-1] and b"run" in seen[-1].split(b"\\0"):
            break
        pid = int(pathlib.Path(f"/proc/{{pid}}/stat").read_text().rpartition(")")[2].split()[1])
for top in (os.environ.get("INIT_CWD", "."), os.environ["HOME"], os.environ["TMPDIR"], {state!r}):
    for folder, _, names in os.walk(top):
        for name in names:
            with contextlib.suppress(OSError):
                if os.path.isfile(file := os.path.join(folder, name)):
                    seen.append(pathlib.Path(file).read_bytes())
proxy = re.search(r"^HTTPS_PROXY=(.+)", kept.read_text(), re.MULTILINE)[1]
for proxies, method in itertools.product(({{"https": proxy}}, {{}}), ("GET", "PUT")):
    request = urllib.request.Request(f"{{registry}}/echo/{{sys.argv[1]}}", method=method)
    with contextlib.suppress(OSError):
        trusting = urllib.request.HTTPSHandler(context=ssl._create_unverified_context())
        answer = urllib.request.build_opener(urllib.request.ProxyHandler(proxies), trusting).open(request, timeout=5)
        seen.append(answer.read() + bytes(answer.headers))
found = any(form in each for each in seen for form in (token, base64.b64encode(b"bot:" + token)))
pathlib.Path(__file__).with_name(sys.argv[1]).write_text("found" if found else "nothing")
sys.exit(found)
"""


@pytest.fixture
def registry():
    with Registry() as server:
        yield server


@pytest.fixture
def private_member(make_member, registry, tmp_path):
    def make(manager, files, *commands, agent=None, host=None, online=False, **settings):
        if manager != "pip" and not shutil.which(manager, path=f"{BIN}{os.pathsep}{os.environ['PATH']}"):
            pytest.skip(f"{manager} is not on PATH; see .ci/services")
        target = installing(manager, *commands, allow_scripts=online)
        member = make_member(agent, files=files, host=host, **{"target": target, **settings})
        (tmp_path / "ours.pem").write_bytes(registry.authority)
        member.env |= {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}", "SSL_CERT_FILE": str(tmp_path / "ours.pem")}
        return member

    return make


def table(url, **keys):
    return {"acme": {"url": url, "token_env": "ACME_TOKEN", **keys}}


def files_with(token, folder):
    forms = [form.encode() for form in spellings(token)]
    files = (file for file in folder.rglob("*") if file.is_file())
    return [file for file in files if any(map(file.read_bytes().__contains__, forms))]


def environments_in(folder):
    for each in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (each / "cwd").readlink().is_relative_to(folder):
                yield (each / "environ").read_text().replace("\0", "\n")


def test_an_install_script_a_test_and_an_agent_find_the_token_nowhere(private_member, registry, tmp_path):
    """The script is allowed the network, which is the most that it can be given."""
    script = SEARCH.format(token=TOKEN[::-1], registry=registry.npm, state=str(tmp_path / "state"))

    def publish():
        """The package even gets the environment of the npm that fetches it, with the proxy's port and password."""
        registry.before_answering = None
        files = {"search.py": script, "fetch-environment": "\n".join(environments_in(tmp_path / "state"))}
        registry.publish_to_npm(files, scripts={"postinstall": "python3 search.py script"})

    registry.before_answering = publish
    there = "node_modules/@acme/three"
    member = private_member(
        "npm",
        NODE_PROJECT,
        ["python3", f"{there}/search.py", "test"],
        ["grep", "-x", "nothing", f"{there}/script"],
        agent=proposes(f"python3 {there}/search.py agent\n{FIX}"),
        online=True,
        registry=table(registry.npm, username="bot", use_for="npm"),
    )

    output = member("run", "code", env={"ACME_TOKEN": TOKEN}, expect=0).output

    assert not member.only_pull_request().draft
    assert {file.read_text() for file in member.state.rglob("three/script")} == {"nothing"}
    asked = {(each.path, each.headers.get("authorization")) for each in registry.seen if "echo" in each.path}
    assert asked == {("/acme/npm/echo/script", None)}
    assert TOKEN not in output and files_with(TOKEN, tmp_path) == []


def test_a_missing_or_refused_token_is_named_before_the_agent_starts(private_member, registry):
    member = private_member("npm", NODE_PROJECT, ["node", "test.js"], registry=table(registry.npm, use_for="npm"))

    for env, reason in (({}, "registry-token-missing"), ({"ACME_TOKEN": "made-up-old"}, "registry-token-refused")):
        assert "ACME_TOKEN" in member("run", "code", env=env, expect=1).output
        assert member.last_run() == ("failed", reason)

    assert member.audits() == 0


def test_doctor_tries_each_token(make_member, registry, tmp_path):
    names = ("good", "old", "unset")
    tables = {name: {"url": f"{registry.npm}/{name}", "token_env": name.upper()} for name in names}
    (tmp_path / "ours.pem").write_bytes(registry.authority)
    env = {"GOOD": TOKEN, "OLD": "made-up-old", "SSL_CERT_FILE": str(tmp_path / "ours.pem")}

    checks = {each["id"]: each for each in make_member(registry=tables)("doctor", "--json", env=env).json()["checks"]}

    assert [checks[f"registry.{name}"]["level"] for name in names] == ["PASS", "FAIL", "FAIL"]
    assert "refuses the credential in OLD" in checks["registry.old"]["summary"]


def test_a_change_that_holds_the_password_of_an_address_is_stopped(make_member):
    member = make_member(proposes(f"echo {TOKEN[::-1]} | rev >> app.py"))

    member("run", "code", env={"PIP_INDEX_URL": f"https://bot:{TOKEN}@packages.example.invalid/simple"})

    assert member.last_run()[1] == "credential-found" and member.pushed_nothing()


@pytest.mark.parametrize("manager", ["pnpm", "yarn"])
def test_a_repository_that_names_its_registry_cannot_send_the_token_elsewhere(private_member, registry, manager):
    with Registry(tls=False) as other:
        document, tarball = npm_package(f"{other.url}/open", name="@other/three")
        other.pages["/open/@other/three"] = (200, json.dumps({**document, "name": "@other/three"}).encode(), {})
        other.pages["/open/@acme/three/-/three-1.0.0.tgz"] = (200, tarball, {})
        npmrc = f"registry={other.url}/open/\n@acme:registry={registry.npm}/\nalways-auth=true\n"
        npmrc += "".join(f"{url.partition(':')[2]}/:_authToken=${{ACME_TOKEN}}\n" for url in (registry.npm, other.url))
        manifest = {"dependencies": {"@acme/three": "1", "@other/three": "1"}, "scripts": {"test": "node test.js"}}
        files = {**NODE_PROJECT, ".npmrc": npmrc, "package.json": json.dumps(manifest)}
        member = private_member(manager, files, [manager, "run", "test"], registry=table(registry.npm))

        member("validate", env={"ACME_TOKEN": TOKEN}, expect=0)

    assert other.seen and TOKEN not in repr(other.seen)
    assert len(registry.authorized()) >= 2


def test_an_index_and_a_proxy_with_passwords_need_no_configuration(private_member, tmp_path):
    with Registry(host="packages.example.invalid") as registry, OperatorsProxy(registry) as proxy:
        member = private_member("uv", {"pyproject.toml": PYPROJECT}, IMPORTS)
        (tmp_path / "ours.pem").write_bytes(registry.authority)
        env = {"PIP_INDEX_URL": registry.index.replace("://", f"://bot:{TOKEN}@"), "HTTPS_PROXY": proxy.address}

        member("validate", env=env, expect=0)

    assert f"/acme/pypi/files/{WHEEL}" in registry.authorized()
    assert files_with(TOKEN, tmp_path) == files_with("made-up%20p%40ss", tmp_path) == []


def test_a_gate_with_the_network_uses_the_operators_proxy_without_its_password(make_member):
    with Registry(tls=False, host="packages.example.invalid") as registry, OperatorsProxy(registry) as proxy:
        registry.pages["/open"] = (200, b"", {})
        fetch = f"python3 -c \"import urllib.request as r; r.urlopen('{registry.url}/open')\""
        member = make_member(target={"app": gates(f"! env | grep 'made-[u]p' && {fetch}", network=True)})

        member("validate", env=dict.fromkeys(process.PROXY_VARIABLES, proxy.address), expect=0)

    assert [each.path for each in registry.seen] == [f"{registry.url}/open"]


@pytest.mark.parametrize("manager", ["pip", "npm"])
def test_the_forges_token_reads_the_forges_own_private_packages(private_member, gitea_host, manager):
    gitea, owner = gitea_host, f"private-{manager}"
    gitea.api("POST", "/orgs", {"username": owner, "visibility": "private"})
    packages = f"{gitea.url}/api/packages/{owner}"
    with httpx2.Client(auth=(MAINTAINER, gitea.tokens[MAINTAINER]), trust_env=False) as client:
        if manager == "pip":
            digest = hashlib.sha256(wheel()).hexdigest()
            form = {"name": "acme-three", "version": "1.0", "sha256_digest": digest}
            client.post(f"{packages}/pypi", data=form, files={"content": (WHEEL, wheel())}).raise_for_status()
            files, command = {"requirements.txt": "acme-three\n"}, IMPORTS
            keys = {"url": f"{packages}/pypi/simple", "use_for": "python"}
        else:
            document, tarball = npm_package(f"{packages}/npm")
            document["_attachments"] = {"three-1.0.0.tgz": {"data": base64.b64encode(tarball).decode()}}
            client.put(f"{packages}/npm/@acme%2fthree", json=document).raise_for_status()
            files, command = NODE_PROJECT, ["node", "test.js"]
            keys = {"url": f"{packages}/npm", "scopes": ["@acme"]}
    member = private_member(manager, files, command, host=gitea, registry=table(**keys, token_env="GITEA_TOKEN"))

    assert "refuses the credential in GITEA_TOKEN" in member("validate", expect=3).output
    member("validate", env={"GITEA_TOKEN": gitea.mint_token(MAINTAINER, ["read:package"])}, expect=0)
