"""Members of a real hub that share a defect, and a stand-in for a member that offers its rule."""

import pytest

from tests.support.forges.local_forge import LocalHost
from tests.support.member import APPROVES, FINDS_NOTHING, Member, gates, proposes

SOURCE = "acme/source"
COMMAND = "sed -i 's/a - b/a + b/' app.py"
DEFECT = "def split(total, parts):\n    return [total // parts] * parts\n"
SOUND = "def split(total, parts):\n    return [(total + part) // parts for part in range(parts)]\n"
RULE = {"language": "python", "rule": "rule: {pattern: '[$A // $N] * $N'}", "message": "The remainder is lost."}
_TESTS = "import unittest\n\nimport app\n\n\nclass Test(unittest.TestCase):\n"
_CASE = "    def test_{0}(self):\n        self.assertEqual(sum(app.split({1}, 3)), {1})\n"
FILES = {"app.py": DEFECT, "test_app.py": _TESTS + _CASE.format("even", 9)}
_FIX = f"printf %s '{SOUND}' > app.py\nprintf '\\n%s' '{_CASE.format('rest', 10)}' >> test_app.py"
SHOWS_ITS_PROMPT = f"cat\n{FINDS_NOTHING}"


def fixes(**finding):
    """The agent prints its prompt, which puts that in its log."""
    return proposes(f"cat\n{_FIX}", **{"title": "Keep the remainder", **finding})


@pytest.fixture
def make_fleet_member(touchstone, tmp_path):
    """Unless it is `audited`, only the hub gives it work."""

    def make(name, agent=None, /, *, host=None, files=FILES, audited=False, tested=False, **where):
        repository = (host or LocalHost()).create(tmp_path / name / "app", files, **where)
        return Member(touchstone, repository, tmp_path / name / "state").configure(
            agent or fixes(),
            f"cat\n{APPROVES}",
            loop={"code": {"schedule": "daily@02:00" if audited else None, "proof_runs": 1}},
            target={"app": {"path": ".", "validation": [{"argv": ["python", "-m", "unittest"], "enabled": True}]}}
            if tested
            else {"app": gates("true")},
        )

    return make


def start(hub, members, others=(), **budget):
    """The hub has heard that nobody holds anything. `others` are the slugs of members that are never run."""
    slugs = [*(member.repository.slug for member in members), *others]
    hub.start(slugs, **budget)
    for member in members:
        hub.join(member)
    for slug in slugs:
        hub.request("/member/check-in", {"holdings": {}}, by=slug).raise_for_status()


def offer(hub, slug, *rules, visibility="private"):
    """As the member `slug` of the local forge would. It withdraws any others."""
    offers = [{"rule": rule, "finding": f"fix-{number}"} for number, rule in enumerate(rules)]
    standing = {"owner": f"local/{slug.partition('/')[0]}", "visibility": visibility, "offers": offers}
    hub.request("/member/assignments", standing, by=slug).raise_for_status()


def wake(*members):
    for member in members:
        member("run-due", expect=0)


def spread(hub):
    return hub.fleet("rules", "--json").json()["rules"]


def campaign(hub, *args):
    return hub.fleet("campaign", *args[:2], "--json", *args[2:]).json()


def parts(answer):
    return {each["member"]: each for each in answer["members"]}


def traces(member, *words):
    """Where any of the words is, in its state folder or on its forge."""
    places = {str(file): file.read_bytes() for file in member.state.rglob("*") if file.is_file()}
    for pull in member.pull_requests():
        said = (pull, member.repository.comments(pull.number), member.show(pull))
        places[f"pull request {pull.number}"] = repr(said).encode()
    return [place for place, content in places.items() if any(word.encode() in content for word in words)]
