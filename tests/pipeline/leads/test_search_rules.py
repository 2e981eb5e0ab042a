import pytest

from tests.support.leads import Linted
from touchstone.core.answers import SearchRule
from touchstone.core.errors import Blocked
from touchstone.core.leads import Assignment, search_rules

CODE = "import requests\n\n\ndef fetch(url):\n    return requests.get(url)\n\n\ndef size(a):\n    return len(a)\n"
FIXED = CODE.replace("get(url)", "get(url, timeout=5)")
MANY = "".join(f"print({number})\n" for number in range(60))
FILES = {
    "app.py": CODE,
    "many.py": MANY,
    "tests/test_app.py": CODE,
    "vendor/lib.py": CODE,
    "app.js": "requests.get(url);\n",
    ".gitignore": "",
    "sgconfig.yml": "customLanguages: {x: {libraryPath: x.so, extensions: [py]}}\n",
}


def rule(body, language="python"):
    return SearchRule(language=language, rule=body, message="It can wait for ever.")


NO_TIMEOUT = rule("rule: {pattern: requests.get($URL)}", "Python")


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return Linted(tmp_path_factory.mktemp("search"), FILES)


@pytest.mark.parametrize(
    ("offered", "said"),
    [
        (NO_TIMEOUT, None),
        (rule("rule: {pattern: requests.get($$$A)}"), "matches the fixed code too"),
        (rule("rule: {pattern: len($A)}"), "does not match the code that the change fixes"),
        (rule("rule: {pattern: requests.get($URL)}", "js"), "does not match the code that the change fixes"),
        (rule("rule: {pattern: $F($A)}"), "too broad, with 61 matches"),
        (rule("rule: {kind: module}"), "too broad"),
        (rule("rule: {kind: no_such_kind}"), "ast-grep says"),
        (rule("rule: {pattern: a}", "cobol"), "no language"),
        (rule("pattern: a"), 'no table "rule"'),
        (rule("a: &a [x]\nrule: {any: *a}"), "alias"),
    ],
)
def test_an_offered_rule_is_kept_only_if_it_tells_the_defect_from_the_fix(project, offered, said):
    fault = project.finder.why_unfit(offered, project.changes({"app.py": FIXED}))

    assert said in fault if said else fault == ""


def test_a_match_in_the_source_is_a_lead_that_only_a_fix_ends(project):
    (lead,) = project.find(rule=NO_TIMEOUT).leads
    ignored = CODE.replace("    return requests", "    # ast-grep-ignore\n    return requests")

    assert [(place.path, place.line) for place in lead.locations] == [("app.py", 5)]
    assert not project.check({"app.py": FIXED}, lead).fault
    assert "silencing" in project.check({"app.py": ignored}, lead).fault
    assert "still reports" in project.check({"app.py": f"{CODE}A = 1\n"}, lead).fault
    assert project.check({"app.py": f"# @generated\n{CODE}"}, lead).fault


def test_a_shared_rule_that_is_broad_here_gives_no_lead_but_a_campaigns_does(project):
    broad, campaign = rule("rule: {pattern: print($A)}"), Assignment(id="c", campaign="prints")

    assert "too broad" in project.find(rule=broad).detail
    assert project.find(rule=broad, assignment=campaign).waiting == 12
    with pytest.raises(Blocked, match="cannot be used"):
        project.find(rule=rule("rule: {kind: nothing}"), assignment=campaign)


def test_a_rule_keeps_its_digest_however_it_is_written():
    same, other = rule("rule:\n  pattern: 'requests.get($URL)'\n", "py"), rule("rule: {pattern: requests.put($URL)}")

    assert search_rules.digest_of(NO_TIMEOUT) == search_rules.digest_of(same) != search_rules.digest_of(other)


def test_an_ordinary_rule_file_is_read_and_one_that_narrows_its_files_is_refused():
    text = "id: a\r\nlanguage: TypeScript\r\nmessage: Old.\r\nrule:\r\n  pattern: a($B)\r\nfix: b($B)\r\n"

    read = search_rules.rule_from_file(text)

    assert read.message == "Old.\nThe fix: b($B)" and {search_rules.language_of(read)} == search_rules.languages_of(
        ["a.ts"]
    )
    with pytest.raises(ValueError, match='"files" would not apply'):
        search_rules.rule_from_file(f"{text}files: [src]\n")
