import pytest

from tests.support.member import proposes

RULE = "id: no-minus\nlanguage: python\nmessage: It subtracts.\nrule: {pattern: $A - $B}\n"


@pytest.mark.parametrize("arena", [pytest.param("container", marks=pytest.mark.xdist_group("docker"))], indirect=True)
def test_a_linter_that_comes_with_touchstone_runs_in_a_members_container(arena):
    loop = {"code": {"source": {"kind": "ast-grep", "args": ["--rule=rule.yml"]}}}
    member = arena(proposes(), files={"rule.yml": RULE}, loop=loop)

    member("run", "code", expect=0)

    assert "no-minus in app.py" in member.only_pull_request().body
