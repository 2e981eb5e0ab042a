"""The stand-in is only worth having if it objects to what GitHub's schemas forbid."""

import httpx2
import pytest

from tests.support.forges.github.host import GitHub
from tests.support.forges.github.routing import Reply

PULLS = "/api/v3/repos/acme/app/pulls"
VALID = {"head": "fix", "base": "main", "title": "Fix"}


@pytest.mark.parametrize(
    ("method", "path", "body", "answer", "complaint"),
    [
        ("POST", PULLS, {**VALID, "darft": True}, None, "unknown fields"),
        ("POST", PULLS, {**VALID, "draft": "yes"}, None, "not of type"),
        ("POST", PULLS, {"head": "fix"}, None, "required"),
        ("POST", PULLS, {**VALID, "body": "x" * 65_537}, None, "longer than"),
        ("GET", f"{PULLS}?limit=5", None, None, "unknown query parameter"),
        ("GET", f"{PULLS}?state=merged", None, None, "not one of"),
        ("GET", "/repos/acme/app/pulls", None, None, "no such route"),
        ("POST", "/api/graphql", {"query": "{ viewer { logni } }"}, None, "Cannot query field"),
        ("GET", PULLS, None, Reply(200, [{"number": "1"}]), "not of type"),
        ("GET", PULLS, None, Reply(200, [{"is_draft": True}]), "unknown fields"),
        ("GET", PULLS, None, Reply(201, []), "never answers"),
    ],
)
def test_a_violation_fails_the_test(method, path, body, answer, complaint, tmp_path):
    with pytest.raises(AssertionError, match=complaint), GitHub(tmp_path) as github:
        if answer:
            github.fail(method, "/pulls", answer)
        headers = {"Authorization": f"Bearer {github.mint_token('someone')}"}
        httpx2.request(method, github.url + path, json=body, headers=headers, trust_env=False)
