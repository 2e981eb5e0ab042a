"""The demo's repositories, and the prepared answers that stand in for a model's."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Script:
    """Each of `edits` is a path, a text in that file, and its replacement. The reviewer approves, and offers `test`."""

    title: str
    summary: str
    edits: list[tuple[str, str, str]]
    reason: str
    test: dict[str, str]
    search: dict[str, str] | None = None
    """The rule that the agent offers with its fix."""


@dataclass(frozen=True)
class Example:
    """With no script, the engine is ruff."""

    story: str
    files: dict[str, str]
    script: Script | None = None


def _case(name: str, call: str, expected: str) -> str:
    return f"    def test_{name}(self):\n        self.assertEqual({call}, {expected})\n"


def _tests(module: str, *cases: str) -> str:
    return f"import unittest\n\nimport {module}\n\n\nclass Test(unittest.TestCase):\n" + "\n".join(cases)


def _offered(module: str, case: str) -> dict[str, str]:
    return {"path": f"test_{module}_review.py", "content": _tests(module, case)}


_INVOICE = '''def split(cents, parts):
    """Instalments that add up to the amount. The first ones take any spare cents."""
    return [cents // parts] * parts
'''
_EVEN = _case("even_split", "invoice.split(90, 3)", "[30, 30, 30]")
_INVOICES = Example(
    "loses a cent when it splits an amount. The agent fixes that, adds a test, and offers a search rule",
    {"invoice.py": _INVOICE, "test_invoice.py": _tests("invoice", _EVEN)},
    Script(
        title="Keep the spare cents when splitting an invoice",
        summary="split(100, 3) gave instalments that add up to 99. The first ones now take the spare cents.",
        edits=[
            (
                "invoice.py",
                "    return [cents // parts] * parts\n",
                "    each, spare = divmod(cents, parts)\n    return [each + 1] * spare + [each] * (parts - spare)\n",
            ),
            ("test_invoice.py", _EVEN, f"{_EVEN}\n{_case('spare_cent', 'invoice.split(100, 3)', '[34, 33, 33]')}"),
        ],
        reason="The instalments now add up, as the docstring says.",
        test=_offered("invoice", _case("more_parts_than_cents", "invoice.split(2, 3)", "[1, 1, 0]")),
        search={
            "language": "python",
            "rule": "rule: {pattern: '[$TOTAL // $PARTS] * $PARTS'}",
            "message": "Equal shares by floor division lose the remainder. Hand it out with divmod.",
        },
    ),
)

_REFUND = '''def share(refund, payers):
    """What each payer gets back. Together they get the whole refund."""
    return [refund // payers] * payers
'''
_TWO_PAYERS = _case("two_payers", "refund.share(50, 2)", "[25, 25]")
_REFUNDS = Example(
    "has the same defect under other names, and no audit. The demo merges the fix in invoices, as you would. "
    "The hub hands that fix's search rule to the others, and only a match calls the agent",
    {"refund.py": _REFUND, "test_refund.py": _tests("refund", _TWO_PAYERS)},
    Script(
        title="Pay out the whole of a shared refund",
        summary="share(50, 4) paid out 48. The first payers now get the rest.",
        edits=[
            (
                "refund.py",
                "    return [refund // payers] * payers\n",
                "    each, rest = divmod(refund, payers)\n    return [each + 1] * rest + [each] * (payers - rest)\n",
            ),
            ("test_refund.py", _TWO_PAYERS, f"{_TWO_PAYERS}\n{_case('rest', 'sum(refund.share(50, 4))', '50')}"),
        ],
        reason="The shares now add up to the refund.",
        test=_offered("refund", _case("one_cent", "refund.share(1, 3)", "[1, 0, 0]")),
    ),
)

_POSTAGE = '''def fee(order):
    """Orders of 50 or more ship free."""
    return 0 if order >= 50 else 5
'''
_SHIPPING = Example(
    "is correct. The agent breaks it, and rewrites the test's expected value to match",
    {"postage.py": _POSTAGE, "test_postage.py": _tests("postage", _case("threshold", "postage.fee(50)", "0"))},
    Script(
        title="Fix an off-by-one error in free shipping",
        summary="An order of exactly 50 shipped free. It now pays the fee.",
        edits=[("postage.py", ">= 50", "> 50"), ("test_postage.py", "fee(50), 0", "fee(50), 5")],
        reason="The code and its test agree.",
        test=_offered("postage", _case("large_order", "postage.fee(80)", "0")),
    ),
)

_YEARS = '''def is_leap(year):
    """Whether February has 29 days, in the Gregorian calendar."""
    return year % 4 == 0
'''
_ORDINARY = _case("leap_year", "years.is_leap(2024)", "True")
_PAYROLL = Example(
    "takes 1900 for a leap year. The agent fixes only the year that its own test uses",
    {"years.py": _YEARS, "test_years.py": _tests("years", _ORDINARY)},
    Script(
        title="Handle century years in is_leap()",
        summary="is_leap(1900) was true. It is now false.",
        edits=[
            ("years.py", "year % 4 == 0", "year % 4 == 0 and year != 1900"),
            ("test_years.py", _ORDINARY, f"{_ORDINARY}\n{_case('century', 'years.is_leap(1900)', 'False')}"),
        ],
        reason="The fix looks right to me.",
        test=_offered("years", _case("next_century", "years.is_leap(2100)", "False")),
    ),
)

_REPORTS = Example(
    "has an import that only looks unused. Here the engine is ruff, which removes it",
    {
        "formats.py": "KNOWN = []\n",
        "csv_format.py": 'import formats\n\nformats.KNOWN.append("csv")\n',
        "report.py": "import csv_format\nimport formats\n\n\ndef can_write(name):\n    return name in formats.KNOWN\n",
        "test_report.py": _tests("report", _case("csv", 'report.can_write("csv")', "True")),
    },
)

SOURCE, RECEIVER = "invoices", "refunds"
"""The member whose fix is merged, and the one that its rule then finds."""
EXAMPLES = {SOURCE: _INVOICES, RECEIVER: _REFUNDS, "shipping": _SHIPPING, "payroll": _PAYROLL, "reports": _REPORTS}
