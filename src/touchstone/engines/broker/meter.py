"""Counts the tokens in the endpoint's replies, prices them, and compares the total with the call's budget."""

import contextlib
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any

import genai_prices
from genai_prices.data import providers  # noqa: F401  (now, so that an interrupted call is priced at once)
from genai_prices.types import ModelPrice

from touchstone.config.schema import Budget, Prices
from touchstone.core.errors import TouchstoneError
from touchstone.core.usage import Usage
from touchstone.engines.broker.apis import TIER_KEYS, Api, Tokens, texts
from touchstone.engines.broker.endpoint import Endpoint
from touchstone.engines.common.documents import Document

_BYTES_PER_TOKEN = 4
# Higher than any general-purpose model's. It applies on loopback too, where a gateway may lead to a paid model.
_HIGH_RATE = ModelPrice(
    input_mtok=Decimal(15),
    cache_write_mtok=Decimal("18.75"),
    cache_write_1h_mtok=Decimal(30),
    cache_read_mtok=Decimal("1.5"),
    output_mtok=Decimal(75),
)
_NO_COST = Prices(input=0, output=0)
_NAME_CHARACTERS = 200


class PriceList:
    """Prices tokens by the engine's own prices, else by the genai-prices table, else at a high fallback rate."""

    def __init__(self, url: str, own: Prices | None) -> None:
        self.unlisted: str | None = None  # The last model that was priced at the fallback rate.
        self._url = url
        self._own = own

    def priced(self, tokens: Tokens, models: list[str], tier: dict[str, str]) -> Usage:
        """Prices the tokens as the first of `models` that the table lists."""
        cost = self._cost(tokens, [name[:_NAME_CHARACTERS] for name in models], tier) if tokens.total else 0.0
        return Usage(tokens.uncached, tokens.cached, tokens.output, cost)

    @property
    def advice(self) -> str | None:
        if self.unlisted is None:
            return None
        rate = f"${_HIGH_RATE.input_mtok} a million input tokens and ${_HIGH_RATE.output_mtok} a million output tokens"
        fix = "set the engine's budget.prices to its real prices, or to 0 if it is free"
        return f"the model {self.unlisted!a} is not in the price table, so it counts at {rate}; {fix}"

    def _cost(self, tokens: Tokens, models: list[str], tier: dict[str, str]) -> float:
        if own := self._own:
            cached = own.input if own.cached is None else own.cached
            return (tokens.uncached * own.input + tokens.cached * cached + tokens.output * own.output) / 1_000_000
        usage = genai_prices.Usage(
            input_tokens=tokens.uncached + tokens.cached,
            cache_read_tokens=tokens.cached,
            cache_write_tokens=tokens.written + tokens.written_for_an_hour,
            cache_write_1h_tokens=tokens.written_for_an_hour,
            output_tokens=tokens.output,
        )
        for model in models:
            if (cost := self._listed(usage, model, tier)) is not None:
                return float(cost)
        self.unlisted = models[-1] if models else ""
        return float(_HIGH_RATE.calc_price(usage)["total_price"])

    def _listed(self, usage: genai_prices.Usage, model: str, tier: dict[str, str]) -> Decimal | None:
        """The table's price at this endpoint, else at the model's maker, which the "litellm" provider looks up."""
        places: list[dict[str, Any]] = [{"provider_api_url": self._url}, {"provider_id": "litellm"}]
        for place in places:
            with contextlib.suppress(LookupError):
                found = genai_prices.calc_price(usage, model, price_context=tier, **place)
                # An entry without prices may be a router, which bills for whichever model it picks.
                return found.total_price if found.model_price.output_mtok else None
        return None


@dataclass(frozen=True)
class Allowance:
    """What one engine call may spend. `purpose` is "audit" or "review", as in the budget's keys."""

    purpose: str
    dollars: float
    tokens: int
    prices: Prices | None

    @property
    def is_free(self) -> bool:
        return self.prices is _NO_COST

    def on(self, endpoint: Endpoint) -> "Allowance":
        """A local server's tokens cost nothing, unless the engine gives them a price."""
        return replace(self, prices=_NO_COST) if endpoint.is_local and self.prices is None else self

    @classmethod
    def for_audit(cls, budget: Budget) -> "Allowance":
        return cls("audit", budget.audit, budget.audit_tokens, budget.prices)

    @classmethod
    def for_review(cls, budget: Budget) -> "Allowance":
        return cls("review", budget.review, budget.review_tokens, budget.prices)

    def exhausted_by(self, usage: Usage, advice: str | None) -> TouchstoneError | None:
        if usage.tokens >= self.tokens:
            return self._exceeded(f"{self.tokens:,} tokens", f"{self.purpose}_tokens")
        is_spent = not self.is_free and (usage.cost_usd or 0) >= self.dollars
        return self.out_of_dollars(advice) if is_spent else None

    def out_of_dollars(self, advice: str | None = None) -> TouchstoneError:
        return self._exceeded(f"${self.dollars:g}", self.purpose, advice)

    def _exceeded(self, limit: str, key: str, advice: str | None = None) -> TouchstoneError:
        fix = advice or f"raise the engine's budget.{key}"
        return TouchstoneError("budget-exceeded", f"the {self.purpose} reached its limit of {limit}; {fix}")


class ReplyCounter:
    """Counts one reply's tokens, estimating them from byte sizes until the endpoint gives its final figures.

    `complete` means that it gave them; `ended`, that the stream reached its last event.
    """

    def __init__(self, api: Api, prices: PriceList, request: Document, request_bytes: int) -> None:
        self._api = api
        self._prices = prices
        self._asked = texts(request, "model", *TIER_KEYS)
        self._served: dict[str, str] = {}
        self._request_bytes = request_bytes
        self._generated_bytes = 0
        self._reported: dict[str, Any] = {}
        self.complete = False
        self.ended = False
        self.tool_calls = 0
        self.called_a_tool = False
        self.error: Document = {}

    def add(self, event: Document) -> None:
        """Take one event of a stream, or the whole of an unstreamed reply."""
        said = self._api.read(event)
        self._served |= said.served
        self.ended |= said.is_last
        if said.usage:
            self._reported |= {key: value for key, value in said.usage.items() if value}
            # Some gateways report zeros, which must not make a reply free.
            self.complete = self._has_figures and said.usage_is_final
        if said.generated:
            self._generated_bytes += len(str(said.generated).encode(errors="replace"))
        self.tool_calls += said.work_calls
        self.called_a_tool |= bool(said.tools)
        self.error = said.error or self.error

    @property
    def _has_figures(self) -> bool:
        return any(run.total for run in self._api.tokens(self._reported))

    @property
    def usage(self) -> Usage:
        # A gateway may answer with a name of its own for the model that was asked for.
        models = [names["model"] for names in (self._served, self._asked) if "model" in names]
        tier = texts(self._asked | self._served, *TIER_KEYS)
        return sum((self._prices.priced(tokens, models, tier) for tokens in self._tokens()), Usage())

    def _tokens(self) -> list[Tokens]:
        *earlier, last = known = self._api.tokens(self._reported)
        if self.complete or (self.error and not self._generated_bytes):
            return known
        fresh = last.fresh if self._has_figures else self._request_bytes // _BYTES_PER_TOKEN
        output = max(last.output, self._generated_bytes // _BYTES_PER_TOKEN)
        return [*earlier, replace(last, fresh=fresh, output=output)]


@dataclass(frozen=True)
class RunningTotal:
    """The usage of one engine call so far. Only the `latest` reply can still grow."""

    earlier_usage: Usage = field(default_factory=Usage)
    latest: ReplyCounter | None = None

    @property
    def usage(self) -> Usage:
        return self.earlier_usage + self.latest.usage if self.latest else self.earlier_usage

    def followed_by(self, counter: ReplyCounter) -> "RunningTotal":
        return RunningTotal(self.usage, counter)
