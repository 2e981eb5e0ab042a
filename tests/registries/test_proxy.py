"""The proxy as an installer sees it, in front of real servers on loopback."""

import json
import os
import socket
import ssl
import subprocess
import sys
import tracemalloc
from contextlib import contextmanager
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

import httpx2
import pytest

from tests.support.registries.registry import TOKEN, WHEEL, OperatorsProxy, Registry, wheel
from touchstone.config.registries import INSTALLER_VARIABLES, Login
from touchstone.config.schema import Settings
from touchstone.core.errors import TouchstoneError
from touchstone.installers.java import download
from touchstone.installers.java.artifacts import Artifact
from touchstone.installers.java.settings import Sources
from touchstone.registries.access import PrivateRegistries
from touchstone.registries.credentials import Credential, Origin, basic
from touchstone.registries.network import Network
from touchstone.registries.proxy import RegistryProxy
from touchstone.system import process


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    for name in (*INSTALLER_VARIABLES, *process.NETWORK_VARIABLES):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("ACME_TOKEN", TOKEN)


@pytest.fixture
def trust(tmp_path, monkeypatch):
    def add(*servers):
        (tmp_path / "ours.pem").write_bytes(b"".join(server.authority for server in servers))
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ours.pem"))

    return add


@pytest.fixture
def registry(trust):
    with Registry() as server:
        trust(server)
        yield server


def registries(url=None, **keys):
    tables = {"acme": {"url": url, "token_env": "ACME_TOKEN", **keys}} if url else {}
    settings = Settings.model_validate({"version": 2, "registry": tables})
    return PrivateRegistries(settings, settings.forge)


@pytest.fixture
def fetching(tmp_path):
    @contextmanager
    def start(url=None, **keys):
        with registries(url, **keys).access(tmp_path, online=True) as access:
            authorities = access.variables.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_FILE")
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            context.verify_flags |= ssl.VERIFY_X509_STRICT
            if authorities:
                context.load_verify_locations(authorities)
            with httpx2.Client(proxy=access.variables["HTTPS_PROXY"], verify=context, trust_env=False) as client:
                yield client, access

    return start


@pytest.mark.parametrize("tls", [True, False])
def test_reads_of_an_index_and_its_files_get_the_token_and_writes_are_refused(fetching, trust, tls):
    with Registry(tls=tls) as registry:
        if tls:
            trust(registry)
        with fetching(registry.index, username="bot") as (client, access):
            assert WHEEL in client.get(f"{registry.index}/acme-three/", headers={"Authorization": "Bearer no"}).text
            assert client.get(f"{registry.url}/acme/pypi/files/{WHEEL}").content == wheel()
            assert client.head(f"{registry.url}/acme/pypi/files/{WHEEL}").headers["content-length"] == str(len(wheel()))
            client.get(f"{registry.index}/x", headers={"X-HTTP-Method-Override": "DELETE"})
            client.post(f"{registry.index}/x.git/git-upload-pack", content=iter([b"want", b" it"]))
            for method, path in (("PUT", "x"), ("DELETE", "x"), ("POST", "x"), ("POST", "x?a=/git-upload-pack")):
                assert client.request(method, f"{registry.index}/{path}").status_code == 403

    assert [each.method for each in registry.seen] == ["GET", "GET", "HEAD", "GET", "POST"]
    assert len(registry.authorized()) == 5
    assert registry.seen[-1].headers["content-length"] == "7"
    assert not any({"x-http-method-override", "proxy-authorization"} & each.headers.keys() for each in registry.seen)
    assert TOKEN not in repr(access.variables)


def test_no_other_path_or_server_gets_the_token_even_by_a_redirect(fetching, registry, trust):
    with Registry() as other, Registry(tls=False) as plain:
        trust(registry, other)
        places = [f"{other.npm}/x", f"{plain.npm}/x", f"{registry.url}/acme/npm-other/x", f"{registry.url}/acme"]
        registry.pages |= {f"/acme/npm/{n}": (302, b"", {"Location": place}) for n, place in enumerate(places)}
        with fetching(registry.npm) as (client, access):
            answers = [client.get(f"{registry.npm}/{n}", follow_redirects=True) for n in range(len(places))]

    assert [(str(answer.url), answer.text) for answer in answers] == [(place, "Unknown: None") for place in places]
    assert f"{registry.url}/acme/npm-other/x is under no registry's url" in access.check(failed=True)[0]


@pytest.mark.parametrize(
    "rest",
    ["../x", "a/../../x", "..", "%2e%2e/x", ".%2E%2fx", "%252e%252e/x", "..;/x", "a\\..\\..\\x", "..%5cx", "x#y"],
)
def test_a_path_that_may_climb_out_is_not_covered(rest):
    credential = Credential(Login("https://packages.example.invalid/npm", "ACME_TOKEN", None, TOKEN))

    assert credential.depth_of(credential.origin, "/npm/@acme%2fa..b/-/a.tgz?from=/../")
    assert not credential.depth_of(credential.origin, f"/npm/{rest}")
    assert not credential.depth_of(Origin("http", *credential.origin[1:]), "/npm/a")


@pytest.mark.parametrize(
    ("url", "file", "other"),
    [
        (
            "https://pkgs.dev.azure.com/acme/app/_packaging/feed/pypi/simple",
            "/acme/1/_packaging/2/pypi/x",
            "/b/1/_packaging/2",
        ),
        (
            "https://git.example.invalid/api/v4/packages/npm",
            "/api/v4/projects/7/packages/npm/x",
            "/api/v4/projects/7/variables",
        ),
    ],
)
def test_a_registry_that_links_to_files_by_id_covers_those_and_no_more(url, file, other):
    credential = Credential(Login(url, "ACME_TOKEN", None, TOKEN))

    assert credential.depth_of(credential.origin, file) and not credential.depth_of(credential.origin, other)


@pytest.mark.parametrize("encoding", ["gzip", "identity"])
def test_an_answer_that_repeats_the_token_does_not_pass_it_on(fetching, registry, encoding):
    link = registry.npm.replace("://", f"://bot:{TOKEN}@")
    # The first token lies across two of the proxy's reads.
    body = "." * (2**16 - 5) + f"{TOKEN} {link} {basic('bot', TOKEN)}"
    registry.pages["/acme/npm/a"] = (200, body.encode(), {"Content-Type": "text/plain", "Set-Cookie": "session=1"})
    registry.pages["/acme/npm/b"] = (302, b"", {"Location": link, "X-Token": TOKEN})
    registry.pages["/acme/npm/c"] = (500, TOKEN[::-1].encode(), {})

    with fetching(registry.npm, username="bot") as (client, _):
        a, b, c = (client.get(f"{registry.npm}/{name}", headers={"Accept-Encoding": encoding}) for name in "abc")

    assert len(a.text) == len(body) and "set-cookie" not in a.headers
    assert TOKEN not in a.text + str(b.headers) and basic("bot", TOKEN) not in a.text
    assert b.headers["location"].endswith("/acme/npm")
    assert (c.status_code, c.text) == (500, "")


@pytest.mark.parametrize("form", [f"Bearer {TOKEN}", basic("__token__", TOKEN), TOKEN])
def test_a_token_with_no_user_name_goes_in_the_form_that_the_registry_takes(fetching, registry, form):
    registry.accepted = {form}

    with fetching(registry.npm) as (client, access):
        assert client.get(f"{registry.npm}/@acme%2fthree").json()["name"] == "@acme/three"
        registry.seen.clear()
        client.get(f"{registry.npm}/@acme%2fthree")

    assert len(registry.seen) == 1 and access.check(failed=True) == []


def test_a_refused_token_fails_even_a_step_that_went_on_without_the_registry(fetching, registry):
    registry.accepted = set()

    with fetching(registry.npm) as (client, access):
        assert client.get(f"{registry.npm}/a").text == ""

    with pytest.raises(TouchstoneError, match=r"refuses the credential in ACME_TOKEN \(HTTP 401\)"):
        access.check(failed=False)


def test_a_registry_with_an_unknown_certificate_is_sent_nothing(fetching, registry):
    with Registry() as impostor, fetching(impostor.npm) as (client, access):
        assert client.get(f"{impostor.npm}/a").status_code == 403

    assert impostor.seen == []
    assert "is not trusted" in access.check(failed=True)[0]


def test_it_serves_only_its_own_command_and_only_while_that_runs(fetching, registry):
    with fetching(registry.npm) as (client, access):
        port = urlsplit(access.variables["HTTPS_PROXY"]).port
        for login in ("", "touchstone:guess@"):
            with httpx2.Client(proxy=f"http://{login}127.0.0.1:{port}", trust_env=False) as stranger:
                assert stranger.get(registry.npm.replace("https", "http")).status_code == 407
                with pytest.raises(httpx2.ProxyError, match="407"):
                    stranger.get(registry.npm)
        assert registry.seen == []
        left_open = socket.create_connection(("127.0.0.1", port), timeout=5)
        client.get(registry.npm)

    with left_open:
        assert left_open.recv(1) == b""


def test_a_closed_address_is_not_opened_by_name_or_number():
    with Registry(tls=False) as server, RegistryProxy([], Network(["127.0.0.0/8", "::1"]), {}) as proxy:
        with httpx2.Client(proxy=proxy.url, trust_env=False) as client:
            for host in ("127.0.0.1", "localhost", "[::ffff:127.0.0.1]"):
                assert client.get(f"http://{host}:{server.server_port}/").status_code == 403
                with pytest.raises(httpx2.ProxyError, match="403"):
                    client.get(f"https://{host}:{server.server_port}/")
        assert server.seen == []


def test_the_closed_addresses_are_those_of_the_containers_firewall():
    rules = (Path(__file__).parents[2] / "images/firewall.nft").read_text().partition("chain online")[2]
    rules = [line.partition("daddr")[2] for line in rules.partition("\n\t}")[0].splitlines()]
    words = [word.strip(",").partition("/")[0] for rule in rules for word in rule.split() if {".", ":"} & set(word)]

    assert len(words) >= 5 and all(Network().is_closed(ip_address(word)) for word in words)


def test_a_large_file_is_streamed(fetching, registry):
    size = 48 << 20
    registry.pages["/acme/npm/large"] = (200, bytes(size), {})

    with fetching(registry.npm) as (client, _), client.stream("GET", f"{registry.npm}/large") as answer:
        tracemalloc.start()
        received = sum(map(len, answer.iter_bytes()))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()

    assert received == size and peak < size / 10


@pytest.mark.parametrize(("tls", "proxy_tls"), [(True, False), (False, False), (True, True)])
def test_the_operators_proxy_gets_its_password_and_the_installer_does_not(fetching, trust, monkeypatch, tls, proxy_tls):
    with Registry(tls=tls, host="packages.example.invalid") as registry, OperatorsProxy(registry, tls=proxy_tls) as via:
        if tls:
            trust(registry, via)
        monkeypatch.setenv("ALL_PROXY", via.address)
        registry.pages["/open"] = (200, b"open", {})
        with fetching(registry.npm) as (client, access):
            assert client.get(f"{registry.npm}/@acme/three").status_code == 200
        assert "made-up" not in repr(access.variables)
        with fetching() as (client, _):
            assert client.get(f"{registry.url}/open").text == "open"

        via.password = "changed"
        with fetching(registry.npm) as (client, access):
            assert client.get(f"{registry.npm}/@acme/three").status_code == 403
        with pytest.raises(TouchstoneError, match="refuses the password in ALL_PROXY"):
            access.check(failed=True)


def test_passwords_in_the_operators_addresses_stay_with_the_runner(fetching, registry, monkeypatch):
    registry.accepted = {basic("bot", "p@ss/word,1")}
    login = registry.url.replace("://", "://bot:p@ss%2Fword,1@")
    registry.pages["/acme/go/list"] = (200, b"v1.0.0", {})
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", f"{registry.url}/open {login}/acme/pypi/simple/")
    monkeypatch.setenv("GOPROXY", f"{registry.url}/open|{login}/acme/go,off")

    with fetching() as (client, access):
        variables = access.variables
        assert variables["PIP_EXTRA_INDEX_URL"] == variables["UV_INDEX"] == f"{registry.url}/open {registry.index}/"
        assert variables["GOPROXY"] == "http://registry-0.invalid/open|http://registry-0.invalid/acme/go,off"
        assert client.get(f"{registry.url}/acme/pypi/files/{WHEEL}").status_code == 200
        assert client.get("http://registry-0.invalid/acme/go/list").text == "v1.0.0"
        assert client.get(f"{registry.npm}/@acme/three").status_code == 401


@pytest.mark.parametrize("login", ["bot:made/up", "bot:123/made-up", "bot:made up"])
def test_a_password_that_is_not_encoded_is_refused_and_not_shown(monkeypatch, login):
    monkeypatch.setenv("PIP_INDEX_URL", f"https://{login}@packages.example.invalid/simple")

    with pytest.raises(TouchstoneError, match=r"PIP_INDEX_URL has a password .* percent-encoded") as error:
        registries().addresses()

    assert "made" not in str(error.value)


def test_a_table_stands_in_for_maven_central(fetching, registry, tmp_path):
    pom = b"<project><groupId>g</groupId><artifactId>a</artifactId><version>1</version></project>"
    registry.pages |= {"/acme/maven/g/a/1/a-1.pom": (200, pom, {}), "/acme/maven/g/a/1/a-1.jar": (200, b"jar", {})}
    (store := tmp_path / "store").mkdir()
    sources = Sources(str(tmp_path / "local"), [["*", f"{registry.url}/other"]], {}, "https://central.example")
    order = download.Request(str(store), sources, {}, [Artifact("g", "a", "1")], [], for_gradle=False)
    (tmp_path / "order").write_text(json.dumps(order))

    with fetching(f"{registry.url}/acme/maven", use_for="maven") as (_, access):
        subprocess.run([sys.executable, "-m", download.__name__, tmp_path / "order"], env=access.variables, check=True)

    assert (store / "g/a/1/a-1.jar").read_bytes() == b"jar"


def test_with_no_credential_there_is_no_proxy_and_the_tools_still_learn_the_address(tmp_path):
    mirror = registries("http://mirror.example.invalid/npm", token_env=None, use_for="npm", scopes=["@acme"])

    with mirror.access(tmp_path, online=True) as access:
        assert not access.variables.keys() & set(process.NETWORK_VARIABLES)

    assert "@acme:registry=http://mirror.example.invalid/npm/\n" in (tmp_path / ".npmrc").read_text()
    assert json.loads((tmp_path / ".yarnrc.yml").read_text())["unsafeHttpWhitelist"] == ["mirror.example.invalid"]
