"""Counts what the endpoint's replies use, against what the call may spend."""

from dataclasses import dataclass, field, replace
from typing import Any

from touchstone.config.schema import Budget, Prices
from touchstone.core.errors import TouchstoneError
from touchstone.core.usage import Usage
from touchstone.engines.broker.apis import Api, Tokens
from touchstone.engines.broker.prices import PriceList
from touchstone.engines.common.documents import Document, table

_BYTES_PER_TOKEN = 4
_TIER_KEYS = ("service_tier", "speed")
_LAST_EVENTS = ("message_delta", "message_stop", "response.completed", "response.incomplete")
_WORK_TOOLS = ("exec", "exec_command", "apply_patch")


@dataclass(frozen=True)
class Allowance:
    """What one call may spend. `purpose` is the name of its keys in the budget."""

    purpose: str
    dollars: float
    tokens: int
    prices: Prices | None

    @classmethod
    def for_audit(cls, budget: Budget) -> "Allowance":
        return cls("audit", budget.audit, budget.audit_tokens, budget.prices)

    @classmethod
    def for_review(cls, budget: Budget) -> "Allowance":
        return cls("review", budget.review, budget.review_tokens, budget.prices)

    def exhausted_by(self, usage: Usage, advice: str | None) -> TouchstoneError | None:
        if usage.tokens >= self.tokens:
            return self._exceeded(f"{self.tokens:,} tokens", f"{self.purpose}_tokens")
        return self.out_of_dollars(advice) if (usage.cost_usd or 0) >= self.dollars else None

    def out_of_dollars(self, advice: str | None = None) -> TouchstoneError:
        return self._exceeded(f"${self.dollars:g}", self.purpose, advice)

    def _exceeded(self, limit: str, key: str, advice: str | None = None) -> TouchstoneError:
        fix = advice or f"raise the engine's budget.{key}"
        return TouchstoneError("budget-exceeded", f"the {self.purpose} reached its limit of {limit}; {fix}")


class Tally:
    """One reply. Until the endpoint gives its final figures, the missing ones are estimated from sizes.

    `complete` says that it gave them, and `ended` that the stream reached its last event.
    """

    def __init__(self, api: Api, prices: PriceList, request: Document, request_bytes: int) -> None:
        self._api = api
        self._prices = prices
        self._asked = _texts(request, "model", *_TIER_KEYS)
        self._served: dict[str, str] = {}
        self._request_bytes = request_bytes
        self._generated_bytes = 0
        self._reported: dict[str, Any] = {}
        self.complete = False
        self.ended = False
        self.tool_calls = 0
        self.error: Document = {}

    def add(self, event: Document) -> None:
        """Take one event of a stream, or the whole of an unstreamed reply."""
        kind = event.get("type")
        subject = table(event, "message") or table(event, "response") or event
        self._served |= _texts(subject, "model", *_TIER_KEYS)
        if usage := table(subject, "usage"):
            self._served |= _texts(usage, *_TIER_KEYS)
            self._reported |= {key: value for key, value in usage.items() if value}
            # Some gateways report zeros, which must not make a reply free.
            self.complete = bool(self._reported) and kind != "message_start"
        self.ended |= kind in _LAST_EVENTS
        if delta := event.get("delta"):
            self._generated_bytes += len(str(delta).encode(errors="replace"))
        self.tool_calls += table(event, "item").get("name") in _WORK_TOOLS
        self.error = table(subject, "error") or (event if kind == "error" else self.error)

    @property
    def usage(self) -> Usage:
        # A gateway may answer with a name of its own for the model that was asked for.
        models = [names["model"] for names in (self._served, self._asked) if "model" in names]
        tier = _texts(self._asked | self._served, *_TIER_KEYS)
        return sum((self._prices.priced(tokens, models, tier) for tokens in self._tokens()), Usage())

    def _tokens(self) -> list[Tokens]:
        *earlier, last = known = self._api.tokens(self._reported)
        if self.complete or (self.error and not self._generated_bytes):
            return known
        fresh = last.fresh if self._reported else self._request_bytes // _BYTES_PER_TOKEN
        output = max(last.output, self._generated_bytes // _BYTES_PER_TOKEN)
        return [*earlier, replace(last, fresh=fresh, output=output)]


def _texts(document: Document, *keys: str) -> dict[str, str]:
    return {key: value for key in keys if isinstance(value := document.get(key), str) and value}


@dataclass(frozen=True)
class Account:
    """The replies of one call. Only the `latest` can still grow."""

    earlier_usage: Usage = field(default_factory=Usage)
    latest: Tally | None = None

    @property
    def usage(self) -> Usage:
        return self.earlier_usage + self.latest.usage if self.latest else self.earlier_usage

    def followed_by(self, tally: Tally) -> "Account":
        return Account(self.usage, tally)
