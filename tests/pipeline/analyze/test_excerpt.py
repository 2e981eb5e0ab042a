import pytest

from touchstone.pipeline.analyze.excerpt import relevant_part


@pytest.mark.parametrize(
    ("cause", "noise"),
    [
        ("E   AssertionError: 1 != 2", "test_error_{n} PASSED"),
        ("src/a.ts(3,1): error TS2322: wrong type", "src/b.ts({n},1): warning: unused error"),
        ("not ok 3 - adds", "ok {n} - reports an error"),
        ("app.py:7:1: F821 undefined name", "coverage of module {n}"),
    ],
)
def test_the_cause_survives_any_amount_of_output_around_it(cause, noise):
    lines = [noise.format(n=n) for n in range(2000)]

    part = relevant_part("\n".join([*lines, cause, "its detail", *lines, "x" * 9000, "the totals"]), 6000)

    assert f"{cause}\nits detail" in part and part.endswith("the totals") and len(part) <= 6000
