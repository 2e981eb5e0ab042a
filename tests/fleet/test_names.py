import itertools
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from touchstone.fleet.names import compose_project_name, service_name


@pytest.mark.parametrize(
    ("slug", "name"),
    [("Acme/App", "acme-app"), ("acme/my-app", "acme-my-app"), ("acme/site.io", "acme-site.io")],
)
def test_a_plain_slug_keeps_its_plain_name(slug, name):
    assert service_name(slug) == name


def test_no_two_slugs_share_a_name():
    parts = ["".join(letters) for size in (1, 2, 3) for letters in itertools.product("a-_.", repeat=size)]
    slugs = {f"{owner}/{name}" for owner in parts for name in parts} | {f"a/{'x' * 80}{n}" for n in range(9)}
    slugs |= {f"a/{group}/{name}" for group in parts for name in parts}
    slugs |= {service_name(slug).replace("-", "/", 1) for slug in slugs}

    assert len({service_name(slug) for slug in slugs}) == len(slugs)


@given(st.from_regex(r"[\w.-]{1,39}/[\w.-]{1,100}", fullmatch=True), st.text())
def test_every_name_is_one_that_docker_takes(slug, project):
    assert re.fullmatch(r"[a-z0-9][a-z0-9.-]{1,51}", service_name(slug))
    assert re.fullmatch(r"[a-z0-9-]{1,63}", compose_project_name(project))
