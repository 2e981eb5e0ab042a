import os
import subprocess
import sys

import pytest

from touchstone.config.schema import ForgeSettings
from touchstone.core.errors import TouchstoneError
from touchstone.forges.connect import connect
from touchstone.forges.github.client import api_roots

GITHUB = ForgeSettings(slug="acme/app")
GITEA = ForgeSettings(provider="gitea", slug="acme/app", url="https://git.example.invalid")


@pytest.fixture(autouse=True)
def no_tokens(monkeypatch, tmp_path):
    monkeypatch.delenv("GH_TOKEN", raising=False)
    monkeypatch.delenv("GITEA_TOKEN", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))


def install_gh(folder, host, token):
    script = f'#!/bin/sh\n[ "$*" = "auth token --hostname {host}" ] && echo {token}\n'
    (folder / "gh").write_text(script)
    (folder / "gh").chmod(0o755)


def refusal(settings):
    with pytest.raises(TouchstoneError) as caught:
        connect(settings, None)
    return caught.value


def test_each_provider_names_its_token_variable():
    assert GITHUB.spec.token_variable == "GH_TOKEN"
    assert GITEA.spec.token_variable == "GITEA_TOKEN"
    assert not ForgeSettings(provider="local").spec.token_variable


def test_choosing_a_forge_loads_no_http_client():
    script = "import sys, touchstone.forges.connect, touchstone.forges.local.client; print('httpx2' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"


@pytest.mark.parametrize(("settings", "variable"), [(GITHUB, "GH_TOKEN"), (GITEA, "GITEA_TOKEN")])
def test_a_missing_or_blank_token_names_the_variable(settings, variable, monkeypatch):
    monkeypatch.setenv(variable, ' "" ')
    error = refusal(settings)
    assert error.code == "forge-token-missing" and variable in str(error)


def test_a_github_token_is_never_used_for_gitea(monkeypatch, tmp_path):
    monkeypatch.setenv("GH_TOKEN", "a-github-token")
    install_gh(tmp_path, "git.example.invalid", "another-github-token")
    assert refusal(GITEA).code == "forge-token-missing"


@pytest.mark.parametrize("token", ["made-up # the bot", "made-up\nmore", "“made-up”"])
def test_a_token_that_no_header_can_carry_is_refused_without_being_shown(token, monkeypatch):
    monkeypatch.setenv("GH_TOKEN", token)
    error = refusal(GITHUB)
    assert error.code == "forge-token-malformed" and "made-up" not in str(error)


def test_gh_supplies_the_token_of_the_host_that_it_is_signed_in_to(github_host, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.defpath}")
    repository = github_host.create(tmp_path / "app", {"a": "1"})
    install_gh(tmp_path, github_host.url.removeprefix("http://"), repository.env["GH_TOKEN"])

    assert connect(ForgeSettings(**repository.forge_settings), None).open_pull_requests() == []
    assert refusal(GITHUB).code == "forge-token-missing"


def test_connecting_sends_no_request(github_host, connect_to, tmp_path):
    connect_to(github_host.create(tmp_path / "app", {"a": "1"})).remote()
    assert github_host.requests == []


def test_github_com_is_the_default_server(monkeypatch):
    monkeypatch.setenv("GH_TOKEN", "a-made-up-token")
    assert connect(GITHUB, "git@github.com:other/fork.git").remote().url == "https://github.com/acme/app.git"


@pytest.mark.parametrize(
    ("url", "rest", "graphql"),
    [
        ("https://github.com", "https://api.github.com", "https://api.github.com"),
        ("https://acme.ghe.com", "https://api.acme.ghe.com", "https://api.acme.ghe.com"),
        ("https://git.test:8443", "https://git.test:8443/api/v3", "https://git.test:8443/api"),
    ],
)
def test_each_kind_of_github_has_its_api_address(url, rest, graphql):
    assert api_roots(url) == (rest, graphql)
