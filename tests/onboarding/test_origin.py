import pytest

from touchstone.core.errors import ConfigError
from touchstone.forges.common.origin import read_origin
from touchstone.onboarding.choices import choose_forge
from touchstone.onboarding.questions import Questions

GITHUB = {"provider": "github", "slug": "acme/app"}


def forge(address, provider=None, url=None, slug=None):
    questions = Questions(interactive=False)
    chosen = choose_forge(read_origin(address), provider, url, slug, questions)
    questions.raise_problems()
    return chosen


@pytest.mark.parametrize(
    "address",
    [
        "https://github.com/acme/app",
        "HTTPS://WWW.GitHub.com/acme/app.git/",
        "https://me:p@s/s#w@github.com/acme/app.git",
        "git@github.com:acme/app.git",
        "github.com:/acme/app",
        "git@github.com-work:acme/app.git",
        "ssh://git@ssh.github.com:443/acme/app.git",
        "git://github.com/acme/app.git",
    ],
)
def test_every_spelling_of_github_gives_the_same_table(address):
    assert forge(address) == GITHUB


@pytest.mark.parametrize(
    ("address", "provider", "server"),
    [
        ("https://secret@git.example:8443/code/acme/app.git?token=secret", "gitea", "https://git.example:8443/code"),
        ("http://[::1]:3000/acme/app.git", "gitea", "http://[::1]:3000"),
        ("ssh://git@git.example:2222/acme/app.git", "gitea", "https://git.example"),
        ("git@github.example:acme/app.git", "github", "https://github.example"),
        ("https://github.com.example/acme/app", "github", "https://github.com.example"),
    ],
)
def test_another_host_needs_its_provider_named(address, provider, server):
    assert forge(address, provider) == {"provider": provider, "slug": "acme/app", "url": server}
    with pytest.raises(ConfigError, match="--provider github or --provider gitea") as refusal:
        forge(address)
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize(
    ("address", "flags", "server"),
    [
        ("git@gitlab.com:acme/platform/app.git", {}, None),
        ("ssh://git@altssh.gitlab.com:443/acme/platform/app.git", {}, None),
        ("https://oauth2:secret@gitlab.com/acme/platform/app.git", {}, None),
        ("https://git.example/acme/platform/app.git", {"provider": "gitlab"}, "https://git.example"),
        *(
            (address, {"provider": "gitlab", "url": "https://git.example/code"}, "https://git.example/code")
            for address in ("https://git.example/code/acme/platform/app", "git@git.example:acme/platform/app.git")
        ),
    ],
)
def test_on_gitlab_the_slug_has_every_subgroup_and_no_path_of_the_server(address, flags, server):
    expected = {"provider": "gitlab", "slug": "acme/platform/app"}
    assert forge(address, **flags) == expected | ({"url": server} if server else {})


def test_a_host_that_can_be_only_one_provider_needs_no_flag():
    assert forge("acme@acme.ghe.com:acme/app.git") == {**GITHUB, "url": "https://acme.ghe.com"}
    assert forge("git@gitea.com:acme/app.git")["provider"] == "gitea"
    assert forge("work:acme/app", url="https://github.com/") == GITHUB


@pytest.mark.parametrize("address", ["/srv/app.git", "../a:b.git", "file:///srv/app.git", ""])
def test_a_path_or_no_origin_is_the_local_forge(address):
    assert forge(address) == {"provider": "local"}


@pytest.mark.parametrize(
    ("address", "flags", "complaint"),
    [
        ("work:acme/app.git", {"provider": "github"}, "--forge-url https://github.com"),
        ("/srv/app.git", {"provider": "gitea", "url": "https://git.example"}, "--slug"),
        ("git@bitbucket.org:acme/app.git", {}, "cannot open pull requests on bitbucket.org"),
        ("git@github.com:acme/app.git", {"provider": "gitea"}, "not Gitea"),
        ("/srv/app.git", {"url": "https://me:secret@git.example"}, "--forge-url: an address may not have a user"),
    ],
)
def test_what_the_origin_does_not_tell_names_its_flag(address, flags, complaint):
    with pytest.raises(ConfigError, match=complaint) as refusal:
        forge(address, **flags)
    assert "secret" not in str(refusal.value)
