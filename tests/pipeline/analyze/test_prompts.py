import re

import pytest

from tests.support.git import write_files
from tests.support.member import APPROVES, proposes
from touchstone.config.files import BUILTIN_BRIEFS, builtin_text

TECHNOLOGY = r"\b(python|javascript|typescript|java|rust|react|django|npm|pytest|sql|docker|github)\b"


@pytest.mark.parametrize("name", [*BUILTIN_BRIEFS, "method", "review"])
def test_a_built_in_brief_names_no_technology(name):
    assert not re.search(TECHNOLOGY, builtin_text(name), re.IGNORECASE)


@pytest.mark.parametrize("name", BUILTIN_BRIEFS)
def test_a_built_in_brief_reaches_the_agent_with_every_placeholder_filled(make_member, name):
    member = make_member("cat", loop={"code": {"brief": f"builtin:{name}"}})

    member("run", "code", "--dry-run", expect=0)

    prompt = member.transcript()
    assert builtin_text(name).splitlines()[0] in prompt
    assert "finding nothing is a good answer" in prompt
    assert not re.search(r"\$\{?[a-z]", prompt)


def test_a_custom_brief_gets_its_placeholders_its_attachments_and_its_own_reviewer(make_member):
    loop = {
        "brief": "briefs/docs.md",
        "context": {"audience": "on-call engineers", "rules_clause": "Mind the glossary."},
        "attachment": [{"heading": "History", "command": ["sh", "-c", "git log --format=%s; touch litter; exit 1"]}],
    }
    member = make_member(proposes("cat; echo More. >> README.md"), f"cat; {APPROVES}", loop={"code": loop})
    brief = "\ufeffWrite for ${audience} of $project.\r\nIt costs $$5, $unknown.\r\n"
    write_files(member.checkout, {"briefs/docs.md": brief, "briefs/review.md": "Check the text. $rules_clause"})

    member("run", "code", expect=0)

    prompt = member.transcript()
    assert prompt.startswith("Write for on-call engineers of this repository.\nIt costs $5, $unknown.\n")
    assert "## History\n\n```text\nStart\n(It ended with exit 1.)\n```" in prompt
    assert member.transcript("review").startswith("Check the text. Mind the glossary.")
    assert member.changed_files(member.only_pull_request()) == ["README.md"]


def test_the_agent_is_told_what_was_already_proposed(make_member):
    member = make_member(proposes(risk="high"))
    member("run", "code", expect=0)

    member.configure("cat")("run", "code", expect=0)

    assert "open: Make add() add" in member.transcript()


def test_both_agents_are_sent_to_the_harness_and_the_naming_brief_gets_the_targets_conventions(make_member):
    member = make_member(
        proposes("cat; echo More. >> README.md"),
        f"cat; {APPROVES}",
        files={"RULES.md": "Be brief.\n"},
        harness={"mode": "embedded", "entrypoint": "RULES.md"},
        target={"app": {"path": ".", "naming": "functions: snake_case"}},
        loop={"code": {"brief": "builtin:naming"}},
    )

    member("run", "code", "--dry-run", expect=0)

    assert "conventions: functions: snake_case" in member.transcript()
    assert all("rules start at `RULES.md`" in member.transcript(phase) for phase in ("audit", "review"))
