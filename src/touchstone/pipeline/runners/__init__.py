"""Has each test runner report every test's result, and run only chosen tests."""
