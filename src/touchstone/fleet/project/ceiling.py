"""The most that a fleet can spend."""

from touchstone.fleet.project.loader import Project

_LONGEST_MONTH = 31


def most_usd(project: Project) -> float:
    """In a month: the fleet's limit, or the sum of the members' own if that is less."""
    paying = (m.settings.budget for m in project.members if any(e.spec.metered for e in m.settings.engines_in_use()))
    own = sum(min(budget.monthly_usd, _LONGEST_MONTH * budget.daily_usd) for budget in paying)
    return min(own, project.outline.limits.monthly_usd)


def describe_limits(project: Project) -> str:
    limits, most = project.outline.limits, most_usd(project)
    cause = "[budget]" if most == limits.monthly_usd else "what its members' own limits add up to"
    return f"With its hub, the fleet spends at most ${most:,.2f} a month on models ({cause}). {limits.of_work}"
