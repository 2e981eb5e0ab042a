import pytest

from touchstone.pipeline.verify.failures import classify

OUTPUTS = {
    "assertion": [
        "FAILED test_a.py::test_a - assert -1 == 3",
        "    with pytest.raises(ImportError):\nE   Failed: DID NOT RAISE <class 'ImportError'>",
        "AssertionError: -1 != 3\n\nFAILED (failures=1)",
        "  ● adds\n\n    expect(received).toBe(expected) // Object.is equality",
        " FAIL  a.test.js > adds\nAssertionError: expected -1 to be 3",
        "--- FAIL: TestAdd (0.00s)\n    a_test.go:7: got -1\nFAIL",
        "thread 'adds' panicked at tests/a.rs:3:5:\nassertion `left == right` failed",
        "  Error Message:\n   Assert.Equal() Failure: Values differ",
    ],
    "error": [
        "E   AttributeError: 'NoneType' object has no attribute 'name'",
        "ZeroDivisionError: division by zero\n\nFAILED (errors=1)",
        "  ● adds\n\n    TypeError: Cannot read properties of undefined (reading 'x')",
        "--- FAIL: TestAdd (0.00s)\npanic: runtime error: index out of range",
        "thread 'adds' panicked at src/lib.rs:2:5:\nattempt to divide by zero",
        "  Error Message:\n   System.DivideByZeroException : Attempted to divide by zero.",
    ],
    "load": [
        "E   AttributeError: 'Cart' object has no attribute 'total'",
        "E   TypeError: add() got an unexpected keyword argument 'exact'",
        "ERROR: test_a (unittest.loader._FailedTest.test_a)",
        "  ● Test suite failed to run",
        "TypeError: plus is not a function",
        "FAIL\texample/app [build failed]",
        "error[E0425]: cannot find function `plus`",
        "A.cs(7,9): error CS0117: 'App' does not contain a definition for 'Plus'",
        "test.sh: 2: plus: not found",
    ],
    "timeout": ["E   Failed: Timeout >1.0s", "panic: test timed out after 10m0s", "Error: Test timed out in 5000ms."],
    "outside-tests": ["FAIL Required test coverage of 90% not reached.\n=== 3 passed in 0.1s ==="],
    "unclassified": ["", "wanted 3, got -1"],
}


@pytest.mark.parametrize(("kind", "output"), [(kind, text) for kind, texts in OUTPUTS.items() for text in texts])
def test_a_failure_is_told_from_its_output(kind, output):
    assert classify(output) == kind


def test_an_error_that_a_passing_run_logs_too_is_not_the_cause():
    logged = "ImportError: no accelerator"

    assert classify(f"{logged}\nAssertionError: 1 != 2", passing_output=logged) == "assertion"
