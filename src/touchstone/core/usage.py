"""Tokens and money."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Usage:
    """`input_tokens` excludes the cached ones. `cost_usd` is None when the price is unknown."""

    input_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = 0.0

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.cached_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input_tokens + other.input_tokens,
            self.cached_tokens + other.cached_tokens,
            self.output_tokens + other.output_tokens,
            None if self.cost_usd is None or other.cost_usd is None else self.cost_usd + other.cost_usd,
        )

    def __str__(self) -> str:
        if not self.tokens:
            return "no model tokens"
        price = "price unknown" if self.cost_usd is None else f"about ${self.cost_usd:.2f}"
        return f"{self.tokens:,} tokens, {price}"
