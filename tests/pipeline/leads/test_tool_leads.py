import json

import pytest

from tests.support.git import git
from tests.support.leads import RUFF, Linted
from tests.support.member import FINDS_NOTHING, answer, proposes
from touchstone.core.errors import Blocked

CODE = "import os\n\n\ndef add(a, b):\n    return a + b\n"
FILES = {"app.py": CODE, "ruff.toml": "[lint]\nselect = ['F']\n"}
REMOVES = "sed -i '/^import os/d' app.py"
SILENCES = "sed -i 's/^import os.*/import os  # noqa/' app.py"
LOOP = {"code": {"brief": None, "source": {"kind": "ruff"}}}


def test_a_linters_result_becomes_a_ready_pull_request_and_a_declined_one_stays_declined(make_member):
    # The first try silences it, and the repair is told why that fails.
    agent = proposes(f"if tee /dev/stderr | grep -q 'silencing is not fixing'; then {REMOVES}; else {SILENCES}; fi")
    member = make_member(agent, files=FILES, loop=LOOP)

    member("run", "code", expect=0)

    pull = member.only_pull_request()
    assert not pull.draft and "ruff: F401 in app.py" in pull.body and "no longer reports this" in pull.body
    assert "noqa" not in member.show(pull)
    member.repository.close(pull.number)
    git(member.repository.clone, "mv", "app.py", "moved.py")
    git(member.repository.clone, "commit", "--message", "Rename")
    git(member.repository.clone, "push", "origin", "HEAD:main")
    member.repository.push({"moved.py": f'"""Moved."""\n\n{CODE}'})
    (member.state / "state.sqlite").unlink()
    member("restore", "--empty", expect=0)

    again = member("run", "code", expect=0)

    assert "no-lead" in again.stdout and "declined or given up: 1" in again.stdout and member.audits() == 0


def test_a_lead_is_given_up_after_two_silenced_fixes_or_one_refusal_until_a_person_asks(make_member):
    member = make_member(proposes(SILENCES), files=FILES, loop=LOOP)

    reasons = [member("run", "code", "--json").json()["runs"][0]["reason"] for _ in range(3)]

    assert reasons == ["lead-not-fixed", "lead-not-fixed", "no-lead"] and member.pushed_nothing()
    assert member("leads", "code", "--json").json()["given_up"][0]["reason"] == "lead-not-fixed"
    assert "F401 in app.py\n  line 1:" in member("leads", "code", "--retry", expect=0).stdout
    member.configure(FINDS_NOTHING)("run", "code", expect=0)
    assert member("leads", "code", "--json").json()["waiting"] == 0


def test_a_lead_on_which_the_agent_runs_out_of_time_gives_way(make_member):
    member = make_member("sleep 60", files=FILES, loop=LOOP, engine={"timeout_seconds": 1})

    ends = [member("run-due", "--json", at=f"2030-01-0{day}T03:00:00+00:00").json()["runs"][0] for day in (1, 2, 3)]

    assert [end["reason"] for end in ends] == ["engine-timeout", "engine-timeout", "no-lead"]


def test_a_revision_cannot_silence_what_its_pull_request_fixed(make_member):
    member = make_member(proposes(REMOVES), files=FILES, loop=LOOP)
    member("run", "code", expect=0)
    pull = member.only_pull_request()
    member.configure(proposes("sed -i '1i import os  # noqa' app.py"), answer({"verdict": "approve", "reason": "Yes."}))
    member.repository.request_changes(pull.number, "Keep the import.")

    assert "lead-not-fixed" in member("run-due").output
    assert member.only_pull_request().head == pull.head


def test_results_are_grouped_by_rule_and_file_and_keep_their_keys_when_lines_move(tmp_path):
    imports = "".join(f"import {name}\n" for name in ("os", "re", "io", "abc", "sys", "ast", "csv"))
    files = FILES | {"app.py": imports, "a b/é.py": "import os\r\nprint(missing)\r\n", "migrations/a.py": "import os\n"}
    project = Linted(tmp_path, files, {"kind": "sarif", "command": [RUFF, "check", "--output-format=sarif"]})
    found = project.find()
    keys = [key for lead in found.leads for key in lead.keys]

    assert sorted(len(lead.keys) for lead in found.leads) == [1, 1, 2, 5] and found.matches == 9
    assert "may not change: 1" in found.detail
    project.commit({"app.py": f'"""Now with a docstring."""\n\n{imports}import json\n'})
    (lead,) = project.find(taken=keys).leads
    assert [(place.line, "json" in place.message) for place in lead.locations] == [(10, True)]


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ({"command": ["no-such-linter"]}, "program is missing"),
        ({"command": ["sh", "-c", "echo '> app@1 lint'; echo {}"]}, "starts with: > app@1 lint"),
        ({"command": ["sh", "-c", "echo broken settings >&2; exit 2"]}, "broken settings"),
        ({"command": ["sh", "-c", """echo '{"runs": [{"results": []}]}'; exit 2"""]}, "exit 2, and reported nothing"),
        ({"command": ["true"], "report": "app.py"}, "wrote nothing to app.py"),
        ({"kind": "ruff", "args": ["scr"]}, "reports on scr, which is not in the repository"),
        ({"command": ["true"], "cwd": "web"}, "no folder web"),
        ({"command": ["truncate", "--size=129M", "big"], "report": "big"}, "over the limit of 128 MiB"),
    ],
)
def test_a_tool_that_gives_no_report_is_a_fault_of_the_set_up(tmp_path, source, said):
    with pytest.raises(Blocked, match=said) as raised:
        Linted(tmp_path, FILES, {"kind": "sarif", **source}).find()

    assert raised.value.code == "source-failed" and "loop.lint.source" in str(raised.value)


def test_a_report_is_read_from_the_file_that_the_tool_writes_in_its_folder(tmp_path):
    place = {"physicalLocation": {"artifactLocation": {"uri": "app.py"}, "region": {"startLine": 1}}}
    report = {"runs": [{"results": [{"ruleId": "py/unused", "message": {"text": "Unused."}, "locations": [place]}]}]}
    source = {"kind": "sarif", "command": ["cp", "seed", "out.sarif"], "report": "out.sarif", "cwd": "web"}

    (lead,) = Linted(tmp_path, {"web/app.py": CODE, "web/seed": json.dumps(report)}, source).find().leads

    assert lead.locations[0].path == "web/app.py"


@pytest.mark.parametrize(
    ("loop", "said"),
    [
        ({"source": {"kind": "sarif"}}, "needs a command"),
        ({"source": {"kind": "ruf"}}, 'did you mean "ruff"'),
        ({"source": {"kind": "ruff", "command": ["ruff"]}}, "use args"),
        ({"source": {"kind": "ci", "args": ["a"]}}, "takes no args"),
        ({"source": {"kind": "ruff"}, "issue_label": "bug"}, "from issues or from a source"),
    ],
)
def test_a_source_that_cannot_work_is_refused_with_its_fix(tmp_path, loop, said):
    with pytest.raises(Exception, match=said):
        Linted(tmp_path, FILES, **loop)
