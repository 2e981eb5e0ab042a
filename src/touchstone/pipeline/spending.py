"""Holds a repository to its daily and monthly budgets."""

import math
from datetime import UTC
from zoneinfo import ZoneInfo

from touchstone.config.schema import EngineSettings, Settings
from touchstone.core.errors import Postponed
from touchstone.state.ledger import Ledger
from touchstone.system import clock


def within_budget(engine: EngineSettings, settings: Settings, ledger: Ledger) -> EngineSettings:
    """The engine, with no call allowed more than is left. Refuses when nothing is."""
    if engine.name == "command":
        return engine
    budget, today = (
        settings.budget,
        clock.now().astimezone(ZoneInfo(settings.timezone)).replace(hour=0, minute=0, second=0),
    )
    limits = {
        "daily": (today, [budget.daily_usd], [budget.daily_tokens]),
        "monthly": (
            today.replace(day=1),
            [budget.monthly_usd, budget.fleet_share_usd],
            [budget.monthly_tokens, budget.fleet_share_tokens],
        ),
    }
    dollars = tokens = math.inf
    for period, (start, dollar_limits, token_limits) in limits.items():
        # A call that ended before its price was known is taken to have cost all that it was allowed.
        used_tokens, used_dollars = ledger.spent_since(start.astimezone(UTC), unknown_cost=engine.budget.audit)
        dollars = min([dollars, *(limit - used_dollars for limit in dollar_limits if limit is not None)])
        tokens = min([tokens, *(limit - used_tokens for limit in token_limits if limit is not None)])
        if dollars <= 0 or tokens <= 0:
            used = f"${used_dollars:.2f}" if dollars <= 0 else f"{used_tokens:,} tokens"
            raise Postponed("budget-spent", f"the {period} budget is spent ({used}); wait, or raise it under [budget]")
    each = engine.budget
    caps = {"audit": min(each.audit, dollars), "review": min(each.review, dollars)}
    caps |= {"audit_tokens": min(each.audit_tokens, tokens), "review_tokens": min(each.review_tokens, tokens)}
    return engine.model_copy(update={"budget": each.model_copy(update=caps)})
