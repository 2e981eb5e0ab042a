from tests.support.gate_runs import outcomes, run_gate
from touchstone.pipeline.runners.report import CaseId, Selection

FILES = {
    "Cargo.toml": '[workspace]\nmembers = ["my-calc"]\nresolver = "2"\n',
    "my-calc/Cargo.toml": '[package]\nname = "my-calc"\nversion = "0.1.0"\nedition = "2021"\n',
    "my-calc/src/lib.rs": """pub mod lists;
/// ```
/// assert_eq!(my_calc::one(), 1);
/// ```
pub fn one() -> u8 { 1 }
#[cfg(test)]
#[path = "checks.rs"]
mod tests;
""",
    "my-calc/src/checks.rs": '#[test] fn wrong() { assert!(super::one() == 2, "not two"); }\n',
    "my-calc/src/lists.rs": """pub fn first(list: &[u8]) -> u8 { list[0] }
#[cfg(test)]
mod tests {
    #[test] #[should_panic] fn panics() { super::first(&[]); }
    #[test] #[should_panic] fn does_not_panic() {}
    #[test] #[ignore = "slow"] fn slow() {}
}
""",
    "my-calc/tests/api.rs": "#[test] fn empty() { my_calc::lists::first(&[]); }\n",
}
BROKEN = {"my-calc/tests/new.rs": "#[test] fn new() { my_calc::missing(); }\n"}


def test_each_test_is_reported_in_its_file_with_why_it_failed(tmp_path):
    done, report = run_gate(tmp_path, FILES, "cargo test -q --workspace -- --nocapture")

    assert outcomes(report) == {
        "my-calc/src/lib.rs::one (doctest)": "passed",
        "my-calc/src/checks.rs::tests::wrong": "failed assertion",
        "my-calc/src/lists.rs::lists::tests::panics": "passed",
        "my-calc/src/lists.rs::lists::tests::does_not_panic": "failed assertion",
        "my-calc/src/lists.rs::lists::tests::slow": "skipped",
        "my-calc/tests/api.rs::empty": "failed error",
    }, done.output
    empty = report.by_id[CaseId("my-calc/tests/api.rs", "empty")]
    assert empty.error == "panic: index out of bounds: the len is 0 but the index is 0"
    assert empty.raised_in == "my-calc/src/lists.rs"
    assert (done.code, report.is_complete) == (101, True)
    assert "not two" in done.output
    assert '"reason"' not in done.output


def test_selected_tests_are_repeated_and_a_file_that_does_not_compile_stops_no_other_target(tmp_path):
    chosen = [CaseId("my-calc/src/lib.rs", "one (doctest)"), CaseId("my-calc/src/lists.rs", "lists::tests::panics")]
    new = CaseId("my-calc/tests/new.rs", "")

    done, report = run_gate(tmp_path, FILES | BROKEN, ("cargo", "test"), Selection.of([*chosen, new], times=2))

    assert sorted((case.id, case.outcome) for case in report.cases) == sorted(
        [*((each, "passed") for each in chosen), (new, "unloaded")] * 2
    ), done.output
    assert report.by_id[new].error == "CompileError: cannot find function `missing` in crate `my_calc`"
    assert "tests::wrong" not in done.output


def test_a_stack_overflow_fails_its_test_and_leaves_the_report_incomplete(tmp_path):
    files = {"Cargo.toml": FILES["my-calc/Cargo.toml"], "src/lib.rs": "#[test] fn endless() { endless() }"}

    _, report = run_gate(tmp_path, files, ("cargo", "test", "--lib"))

    assert (outcomes(report), report.is_complete) == ({"src/lib.rs::endless": "failed error"}, False)
