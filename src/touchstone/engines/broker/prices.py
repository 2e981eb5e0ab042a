"""What a reply costs: by the engine's own prices, else by the genai-prices table, else at a high rate."""

import contextlib
from decimal import Decimal
from typing import Any

import genai_prices
from genai_prices.data import providers  # noqa: F401  (now, so that an interrupted call is priced at once)
from genai_prices.types import ModelPrice

from touchstone.config.schema import Prices
from touchstone.core.usage import Usage
from touchstone.engines.broker.apis import Tokens

# Above the vendors' general-purpose models. Loopback gets it too, as a gateway there may lead to a paid model.
_HIGH_RATE = ModelPrice(
    input_mtok=Decimal(15),
    cache_write_mtok=Decimal("18.75"),
    cache_write_1h_mtok=Decimal(30),
    cache_read_mtok=Decimal("1.5"),
    output_mtok=Decimal(75),
)
_NAME_CHARACTERS = 200


class PriceList:
    """`unlisted` is the last model that was counted at the high rate."""

    def __init__(self, url: str, own: Prices | None) -> None:
        self.unlisted: str | None = None
        self._url = url
        self._own = own

    def priced(self, tokens: Tokens, models: list[str], tier: dict[str, str]) -> Usage:
        """`models` are the names that the model may be listed under, the best first."""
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
        """The endpoint's own price, or else the maker's. "litellm" finds the maker in `name` or `maker/name`."""
        places: list[dict[str, Any]] = [{"provider_api_url": self._url}, {"provider_id": "litellm"}]
        for place in places:
            with contextlib.suppress(LookupError):
                found = genai_prices.calc_price(usage, model, price_context=tier, **place)
                # An entry without prices may be a router, which bills for whichever model it picks.
                return found.total_price if found.model_price.output_mtok else None
        return None
