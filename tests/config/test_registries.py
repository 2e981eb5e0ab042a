import pytest

from touchstone.config.loader import load_file
from touchstone.config.schema import ForgeSettings
from touchstone.core import hub
from touchstone.core.errors import Blocked, ConfigError
from touchstone.deploy.kubernetes.objects import _egress
from touchstone.deploy.secret_files import needed_variables
from touchstone.registries.access import PrivateRegistries

GITEA = '[forge]\nprovider = "gitea"\nslug = "acme/app"\nurl = "https://git.example.invalid"\n'
GITHUB = '[forge]\nslug = "acme/app"\n'
GITLAB = '[forge]\nprovider = "gitlab"\nslug = "acme/platform/app"\n'
SSH = '[execution]\ntarget = "ssh"\nssh = { host = "build", workdir = "/w", state_dir = "/s" }\n'
OWN = "https://git.example.invalid/api/packages/acme/npm"


@pytest.fixture
def load(tmp_path):
    def settings(url, variable, before=GITEA, more=""):
        table = f'[registry.acme]\nurl = "{url}"\ntoken_env = "{variable}"\n{more}'
        (tmp_path / "touchstone.toml").write_text(f"version = 2\n{before}{table}")
        return load_file(tmp_path / "touchstone.toml").settings

    return settings


@pytest.mark.parametrize(
    ("url", "variable", "before"),
    [
        ("https://other.example.invalid/api/packages/acme", "GITEA_TOKEN", GITEA),
        ("https://git.example.invalid.other.invalid/api/packages/acme", "GITEA_TOKEN", GITEA),
        ("http://git.example.invalid/api/packages/acme", "GITEA_TOKEN", GITEA),
        ("https://git.example.invalid/api/v1", "GITEA_TOKEN", GITEA),
        ("https://gitlab.com/api/v4/projects/7", "GITLAB_TOKEN", GITLAB),
        (OWN, "GITEA_TOKEN", GITEA + SSH),
        (OWN, "GH_TOKEN", GITEA),
        ("https://npm.pkg.github.com.other.invalid", "GH_TOKEN", GITHUB),
        (OWN, "GITHUB_TOKEN", GITHUB),
        (OWN, "ANTHROPIC_API_KEY", GITEA),
        (OWN, "MODEL_KEY", GITEA + '[engine.other]\napi_key_env = "MODEL_KEY"\n'),
        (OWN, "TOUCHSTONE_STATE_KEY", GITEA),
        (OWN, "TOUCHSTONE_APP_PRIVATE_KEY", GITEA),
        (OWN, hub.TOKEN_VARIABLE, GITEA),
        (OWN, hub.KEY_VARIABLE, GITEA),
        (OWN, hub.NOTIFY_VARIABLE, GITEA),
        (OWN, "HTTPS_PROXY", GITEA),
    ],
)
def test_a_table_cannot_name_a_secret_that_is_meant_for_another_server(load, url, variable, before):
    with pytest.raises(ConfigError, match=rf"touchstone.toml:\d+: registry.acme.token_env: {variable} is .* its own"):
        load(url, variable, before)


def test_the_forges_token_goes_to_the_packages_of_the_forge_that_it_was_issued_for(load, monkeypatch):
    monkeypatch.setenv("GITEA_TOKEN", "made-up-forge-token")
    assert load("https://npm.pkg.github.com/", "GH_TOKEN", GITHUB).registry
    for place in ("projects/acme%2Fapp", "groups/7/-"):
        assert load(f"https://gitlab.com/api/v4/{place}/packages/pypi/simple", "GITLAB_TOKEN", GITLAB).registry
    settings = load(OWN, "GITEA_TOKEN")
    in_compose_file = ForgeSettings(provider="gitea", slug="acme/app", url="https://real.example.invalid")

    assert PrivateRegistries(settings, settings.forge).login("acme").token == "made-up-forge-token"
    with pytest.raises(Blocked, match=r"as under https://real\.example\.invalid/api/packages/"):
        PrivateRegistries(settings, in_compose_file).login("acme")


@pytest.mark.parametrize(
    ("url", "more", "complaint"),
    [
        ("https://bot:made-up@packages.example.invalid", "", "registry.acme.url"),
        (OWN, 'token = "made-up"', "registry.acme.token"),
        (OWN, 'scopes = ["acme"]', 'such as "@acme"'),
        (OWN, 'use_for = "npm"\n[registry.b]\nurl = "https://b.invalid"\nuse_for = "npm"', 'already serves "npm"'),
        (OWN, '[registry.b]\nurl = "https://b.invalid"', "registry.b: this does nothing"),
    ],
)
def test_a_mistaken_table_is_explained_without_its_secret(load, url, more, complaint):
    with pytest.raises(ConfigError) as error:
        load(url, "ACME_TOKEN", more=more)

    assert complaint in str(error.value) and "made-up" not in str(error.value)


def test_a_member_is_asked_for_the_token_and_its_pod_may_reach_the_registry(load):
    settings = load("http://10.1.2.3:4873/npm", "ACME_TOKEN")

    assert needed_variables(settings) == ["ACME_TOKEN", "GITEA_TOKEN"]
    rule = {"to": [{"ipBlock": {"cidr": "10.1.2.3/32"}}], "ports": [{"protocol": "TCP", "port": 4873}]}
    assert rule in _egress(settings)
