"""Warns of a spending limit that a default keeps out of reach, since whoever set it expects it to apply."""

from collections.abc import Iterator

from touchstone.config.checks.faults import Fault
from touchstone.config.schema import Settings
from touchstone.config.toml.lines import Key

_LONGEST_MONTH = 31


def unreachable_limits(settings: Settings) -> Iterator[Fault]:
    budget = settings.budget
    defaults = {"daily_usd", "monthly_usd"} - budget.model_fields_set
    chosen = list(_chosen_limits(settings))
    for key, dollars, days in chosen:
        if any(lower < dollars and span >= days for _, lower, span in chosen):
            continue  # A limit of their own comes first.
        most = {"daily_usd": budget.daily_usd * days, "monthly_usd": budget.monthly_usd}
        if first := sorted(name for name in defaults if most[name] < dollars):
            stops = " and ".join(f"budget.{name} = {getattr(budget, name):g}" for name in first)
            message = (
                f"spending stops before ${dollars:,.2f}, at the default {stops}; "
                "set your own there, or under [defaults.budget] for a fleet"
            )
            yield Fault("budget-unreachable", key, message, "warning")


def _chosen_limits(settings: Settings) -> Iterator[tuple[Key, float, int]]:
    """Each limit in dollars that a person set, and the most days that it spans."""
    budget = settings.budget
    for name, days in (("daily_usd", 1), ("monthly_usd", _LONGEST_MONTH), ("fleet_share_usd", _LONGEST_MONTH)):
        if name in budget.model_fields_set:
            yield ("budget", name), getattr(budget, name), days
    for name, engine in settings.engine.members.items():
        table = ("engine", "budget") if name == "default" else ("engine", name, "budget")
        for call in sorted(engine.budget.model_fields_set & {"audit", "review"}):
            yield (*table, call), getattr(engine.budget, call), 1
