import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from touchstone.ports.source import Result, ScanFailed
from touchstone.sources.sarif.report import read_report

TRACKED = {"src/a b.py", "src/[id].ts", "web/app.js"}


def at(location, **more):
    place = {"physicalLocation": {"artifactLocation": location, "region": {"startLine": 3}}}
    return {"ruleId": "R", "message": {"text": "Bad."}, "locations": [place], **more}


def read(*results, cwd=".", encoding="utf-8", **run):
    return read_report(json.dumps({"runs": [{"results": results, **run}]}).encode(encoding), "/copy", cwd, TRACKED)


@pytest.mark.parametrize(
    ("location", "run", "path"),
    [
        ({"uri": "file:///copy/src/a%20b.py"}, {}, "src/a b.py"),
        ({"uri": "./src/[id].ts"}, {}, "src/[id].ts"),
        ({"uri": "../src/a b.py"}, {"cwd": "web"}, "src/a b.py"),
        ({"uri": "web/app.js", "uriBaseId": "%SRCROOT%"}, {}, "web/app.js"),
        (
            {"uri": "app.js", "uriBaseId": "W"},
            {"originalUriBaseIds": {"W": {"uri": "file:///copy/web/"}}},
            "web/app.js",
        ),
        ({"uri": "web/app.js", "uriBaseId": "W"}, {"originalUriBaseIds": {"W": {"uri": "file:///ci/"}}}, "web/app.js"),
        ({"index": 0}, {"artifacts": [{"location": {"uri": "web/app.js"}}]}, "web/app.js"),
    ],
)
def test_each_form_of_a_path_leads_to_the_file(location, run, path):
    assert read(at(location), **run).results == [Result("R", path, 3, "Bad.")]


@pytest.mark.parametrize(
    "uri", ["file:///etc/passwd", "../../etc/passwd", "node_modules/a.js", "https://a.test/b", "file://a℀b/c"]
)
def test_a_file_that_is_not_the_repositorys_is_only_counted(uri):
    scan = read(at({"uri": uri}))

    assert (scan.results, len(scan.elsewhere)) == ([], 1)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_the_rule_supplies_what_a_result_leaves_out(encoding):
    rule = {"id": "js/x", "defaultConfiguration": {"level": "error"}, "messageStrings": {"m": {"text": "{0}\x1b[2J!"}}}
    result = at({"uri": "web/app.js"}, ruleId=None, ruleIndex=0, message={"id": "m", "arguments": ["Odd"]})
    others = [at({"uri": "web/app.js"}, kind="pass"), at({"uri": "web/app.js"}, suppressions=[{"kind": "inSource"}])]

    first, suppressed = read(result, *others, tool={"driver": {"rules": [rule]}}, encoding=encoding).results

    assert first == Result("js/x", "web/app.js", 3, "Odd!", 3) and suppressed.is_suppressed


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("[" * 100_000, "not JSON"),
        ("[]", "not SARIF"),
        ('{"runs": [{}]}', "did not finish"),
        ('{"runs": [{"results": [], "invocations": [{"executionSuccessful": false}]}]}', "did not finish"),
        (json.dumps({"runs": [{"results": [0] * 500_001}]}), "over 500,000 results"),
    ],
    ids=range(5),
)
def test_a_report_that_cannot_be_used_says_why(content, said):
    with pytest.raises(ScanFailed, match=said):
        read_report(content.encode(), "/copy", ".", TRACKED)


KEYS = (
    "ruleId ruleIndex rule index id message text arguments locations physicalLocation artifactLocation uri uriBaseId "
)
KEYS += "region startLine level kind suppressions status"
ANY = st.recursive(
    st.none() | st.integers() | st.sampled_from(["", "{0}", "file://[", "file:///copy/web/app.js", "\ud800", "%ff"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=5),
)


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(ANY, ANY, ANY)
def test_no_shape_of_result_breaks_the_reader(result, location, rule):
    scan = read(result, at(location), tool={"driver": {"rules": [rule]}}, artifacts=[rule])

    assert all(each.path in {"", *TRACKED} for each in scan.results)
