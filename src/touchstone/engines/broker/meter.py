"""Counts what the endpoint's replies use, against what the call may spend."""

from dataclasses import dataclass, field, replace
from typing import Any

from touchstone.config.schema import Budget, Prices
from touchstone.core.errors import TouchstoneError
from touchstone.core.usage import Usage
from touchstone.engines.broker.apis import Api
from touchstone.engines.documents import Document, table

_BYTES_PER_TOKEN = 4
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

    def priced(self, usage: Usage) -> Usage:
        if not (prices := self.prices):
            return replace(usage, cost_usd=None if usage.tokens else 0.0)
        cached = prices.input if prices.cached is None else prices.cached
        cost = usage.input_tokens * prices.input + usage.cached_tokens * cached + usage.output_tokens * prices.output
        return replace(usage, cost_usd=cost / 1_000_000)

    def exhausted_by(self, usage: Usage) -> TouchstoneError | None:
        if usage.tokens >= self.tokens:
            return self._exceeded(f"{self.tokens:,} tokens", f"{self.purpose}_tokens")
        return self.out_of_dollars() if (usage.cost_usd or 0) >= self.dollars else None

    def out_of_dollars(self) -> TouchstoneError:
        return self._exceeded(f"${self.dollars:g}", self.purpose)

    def _exceeded(self, limit: str, key: str) -> TouchstoneError:
        message = f"the {self.purpose} reached its limit of {limit}; raise the engine's budget.{key}"
        return TouchstoneError("budget-exceeded", message)


class Tally:
    """One reply. Until the endpoint gives its final figures, the missing ones are estimated from sizes."""

    def __init__(self, api: Api, request_bytes: int) -> None:
        self._api = api
        self._request_bytes = request_bytes
        self._generated_bytes = 0
        self._reported: dict[str, Any] = {}
        self.complete = False
        self.tool_calls = 0
        self.error: Document = {}

    def add(self, event: Document) -> None:
        """Take one event of a stream, or the whole of an unstreamed reply."""
        kind = event.get("type")
        subject = table(event, "message") or table(event, "response") or event
        if usage := table(subject, "usage"):
            self._reported |= {key: value for key, value in usage.items() if value}
            # Some gateways report zeros, which must not make a reply free.
            self.complete = bool(self._reported) and kind != "message_start"
        if delta := event.get("delta"):
            self._generated_bytes += len(str(delta).encode(errors="replace"))
        self.tool_calls += table(event, "item").get("name") in _WORK_TOOLS
        self.error = table(subject, "error") or (event if kind == "error" else self.error)

    @property
    def usage(self) -> Usage:
        known = self._api.usage(self._reported)
        if self.complete or (self.error and not self._generated_bytes):
            return known
        fresh = known.input_tokens if self._reported else self._request_bytes // _BYTES_PER_TOKEN
        output = max(known.output_tokens, self._generated_bytes // _BYTES_PER_TOKEN)
        return Usage(fresh, known.cached_tokens, output)


@dataclass(frozen=True)
class Account:
    """The replies of one call. Only the `latest` can still grow."""

    earlier_usage: Usage = field(default_factory=Usage)
    earlier_tool_calls: int = 0
    latest: Tally | None = None

    @property
    def usage(self) -> Usage:
        return self.earlier_usage + self.latest.usage if self.latest else self.earlier_usage

    @property
    def tool_calls(self) -> int:
        return self.earlier_tool_calls + (self.latest.tool_calls if self.latest else 0)

    def followed_by(self, tally: Tally) -> "Account":
        return Account(self.usage, self.tool_calls, tally)
