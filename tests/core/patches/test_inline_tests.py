import pytest
from hypothesis import given
from hypothesis import strategies as st

from touchstone.core.patches.inline_tests import has_inline_tests, with_tests_of

TESTS = [
    "#[cfg(test)]\nmod tests {\n    fn f<'a>(x: &'a str) { g('}', '\\'', \"}\\\"\", r#\"\"}\"#); /* /* } */ } */ }\n}",
    "#[cfg(test)] mod tests;",
    '/// Why.\n#[allow(unused)]\n#[cfg(all(feature = "x", test))]\npub(crate) use a::{b, c};',
    "#[cfg(test)] const A: B = if c { B { d: 1 } } else { e };",
    "#[cfg(test)] const fn f() -> impl Iterator<Item = u8> { g() }",
    '#[tokio::test(flavor = "multi_thread")]\nasync fn f() {}',
    "#[should_panic]\r\n#[test]\r\nfn f() {} ",
    "mod m { #![cfg(test)] fn f() {} }",
]
CODE = [
    "#[cfg(not(test))] fn f() {}",
    '#[cfg(any(test, feature = "x"))] fn f() {}',
    '#[cfg(feature = "test")] fn f() {}',
    "#[cfg_attr(test, derive(Debug))] struct A;",
    '// #[test]\nconst A: &str = "#[cfg(test)] mod a {}";',
    "fn f() -> u8 { #[cfg(test)] return 1; 2 }",
]


@pytest.mark.parametrize("around", ["fn a() {}\n@\nfn b() {}\n", "\ufeffpub mod a { impl B {\n@\nfn c() {} } }"])
@pytest.mark.parametrize("item", TESTS)
def test_a_test_item_is_removed_and_lines_keep_their_numbers(item, around):
    text = around.replace("@", item.strip())

    assert has_inline_tests("src/a.rs", text)
    assert not has_inline_tests("README.md", text)
    assert with_tests_of(text, "") == around.replace("@", "\n" * item.count("\n"))


@pytest.mark.parametrize("text", CODE)
def test_code_that_only_mentions_tests_stays(text):
    assert not has_inline_tests("src/a.rs", text)
    assert with_tests_of(text, "") == text


def test_test_items_move_to_the_same_place_in_the_other_version():
    old = "//! Doc\nmod a;\nmod b { fn f() { 1 } #[test] fn old() {} }\n#[cfg(test)] mod old {} // end"
    new = "#[cfg(test)] mod macros;\nmod a;\nmod b { fn f() { 2 } #[test] fn new() {} }\nfn g() {}\n#[test] fn h() {}"

    assert " ".join(with_tests_of(old, new).split()) == (
        "//! Doc #[cfg(test)] mod macros; mod a; mod b { fn f() { 1 } #[test] fn new() {} } // end #[test] fn h() {}"
    )
    assert with_tests_of(old, new).endswith("// end\n#[test] fn h() {}\n")


PIECES = st.lists(st.sampled_from([*"{}()[];#!\"'\n", "#[test]", "#[cfg(", "test", "mod a", "pub ", "/*"])).map("".join)


@given(PIECES, PIECES)
def test_broken_source_is_taken_as_it_comes(one, other):
    assert with_tests_of("fn code() {}" + one, "").count("\n") == one.count("\n")
    assert with_tests_of(one, one) == one
    assert isinstance(with_tests_of(one, other), str)
