"""The most that a fleet can spend."""

from touchstone.fleet.project.loader import Project

_LONGEST_MONTH = 31


def describe_limits(project: Project) -> str:
    """Only the hub's limit is given as the most, since each repository may raise its own."""
    limits, budgets = project.outline.limits, (member.settings.budget for member in project.members)
    own = sum(min(budget.monthly_usd, _LONGEST_MONTH * budget.daily_usd) for budget in budgets)
    lower = f" Its members' own limits add up to only ${own:,.2f}." if own < limits.monthly_usd else ""
    return (
        f"With its hub, the fleet spends at most ${limits.monthly_usd:,.2f} a month on models.{lower} {limits.of_work}"
    )
