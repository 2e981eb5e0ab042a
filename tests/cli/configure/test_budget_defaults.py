import pytest

from tests.support.git import make_checkout, write_files

OWN = 'version = 2\nforge.provider = "local"\n'
PROJECT = 'version = 1\nname = "acme"\n' + "".join(
    f'member."acme/{name}".url = "https://github.com/acme/{name}.git"\n' for name in ("api", "web")
)


@pytest.fixture
def checkout(tmp_path):
    return make_checkout(tmp_path / "app", {"README.md": "Hello\n"})


def test_a_limit_that_is_not_set_is_shown_as_its_default(touchstone, checkout):
    write_files(checkout, {"touchstone.toml": f"{OWN}budget.monthly_usd = 300"})

    shown = touchstone("config", "show", "--effective", "--json", cwd=checkout, expect=0)

    assert shown.json()["budget.monthly_usd"] == {"value": 300, "source": "touchstone.toml"} and not shown.stderr
    explained = touchstone("config", "explain", "budget.daily_usd", cwd=checkout, expect=0)
    assert explained.stdout == "budget.daily_usd = 20.0  # default\n"


@pytest.mark.parametrize(
    ("line", "default"),
    [
        ("budget.monthly_usd = 900", "budget.daily_usd = 20"),
        ("budget.daily_usd = 150", "budget.monthly_usd = 100"),
        ("engine.deep.budget.audit = 35", "budget.daily_usd = 20"),
        ("budget = { daily_usd = 10, monthly_usd = 900 }", None),
        ("budget.monthly_usd = 15\nengine.budget.audit = 35", None),
    ],
)
def test_a_limit_that_a_default_keeps_out_of_reach_loads_with_a_warning(touchstone, checkout, line, default):
    write_files(checkout, {"touchstone.toml": OWN + line})

    warning = touchstone("config", "check", cwd=checkout, expect=0).stderr

    assert ("touchstone.toml:3" in warning and f"the default {default};" in warning) if default else not warning


@pytest.mark.parametrize(
    ("more", "most"),
    [
        ("", "$100.00 a month on models. Open pull requests: at most 10."),
        ("budget.monthly_usd = 500", "$500.00 a month on models. Its members' own limits add up to only $200.00."),
        ("budget.monthly_usd = 500\ndefaults.budget.monthly_usd = 400", "$500.00 a month on models. Open"),
    ],
)
def test_sync_says_the_most_that_a_fleet_can_spend(touchstone, more, most):
    write_files(touchstone.home, {"touchstone-project.toml": PROJECT + more})

    assert f"spends at most {most}" in touchstone("sync", "--compose", expect=0).stdout


@pytest.mark.parametrize(
    ("fragment", "flags", "limits"),
    [
        (None, ["--engine", "codex"], "$20.00 a day and $100.00 a month"),
        ('forge.provider = "local"\nbudget.fleet_share_usd = 12.5', [], "$12.50 a day and $12.50 a month"),
        (None, ["--engine", "command", "--command", "true"], None),
    ],
)
def test_init_says_what_model_calls_may_cost(touchstone, checkout, fragment, flags, limits):
    write_files(checkout, {".touchstone/fleet.toml": fragment} if fragment else {})

    said = touchstone("init", *flags, cwd=checkout, expect=0).stdout

    assert limits in said if limits else "$" not in said
