"""What the broker says that a reply cost. The expected dollars are worked out from the vendors' listed prices."""

import subprocess
import sys

import pytest

from tests.engines.test_broker import ask, brokered
from touchstone.config.schema import Prices
from touchstone.engines.broker.apis import Anthropic, OpenAi, Tokens
from touchstone.engines.broker.meter import PriceList

SONNET, GPT = {"model": "claude-sonnet-4-5"}, {"model": "gpt-6.2-sol"}
WRITES = {"cache_creation_input_tokens": 30_000, "cache_creation": {"ephemeral_1h_input_tokens": 10_000}}
SHORT = {"usage": [100_000, 0, 1000]}
HALVES = {"iterations": [{"input_tokens": 150_000, "output_tokens": 0}] * 2}
CASES = {
    "cache reads": (Anthropic(), SONNET, {"usage": [10_000, 100_000, 1000]}, 0.03 + 0.03 + 0.015),
    "cache writes": (Anthropic(), SONNET, {"usage": [0, 0, 1000], "more_usage": WRITES}, 0.075 + 0.06 + 0.015),
    "long context": (Anthropic(), SONNET, {"usage": [10_000, 200_000, 1000]}, 0.06 + 0.12 + 0.0225),
    "two short runs": (Anthropic(), SONNET, {"more_usage": HALVES}, 0.9),
    "fast": (Anthropic(), {"model": "claude-opus-5-5", "speed": "fast"}, SHORT, 0.8 + 0.04),
    "another model served": (Anthropic(), SONNET, {**SHORT, "served": {"model": "claude-haiku-4-5"}}, 0.105),
    "a gateway's own name": (Anthropic(), SONNET, {**SHORT, "served": {"model": "pool-7"}}, 0.315),
    "an alias at a gateway": (OpenAi(), {"model": "team-default"}, {**SHORT, "served": GPT}, 0.21),
    "the maker's prefix": (OpenAi(), {"model": "openai/gpt-6.2-sol"}, SHORT, 0.21),
    "openai's long context": (OpenAi(), GPT, {"usage": [300_000, 0, 1000]}, 1.2 + 0.015),
    "openai's cache writes": (
        OpenAi(),
        GPT,
        {**SHORT, "more_usage": {"input_tokens_details": {"cache_write_tokens": 40_000}}},
        0.12 + 0.1 + 0.01,
    ),
    "priority": (OpenAi(), GPT, {**SHORT, "served": {"service_tier": "priority"}}, 0.42),
    "unlisted": (OpenAi(), {"model": "qwen-at-home"}, SHORT, 1.575),
    "no name": (OpenAi(), {"model": ["gpt-6-luna"]}, SHORT, 1.575),
    "listed without prices": (OpenAi(), {"model": "gpt-transcribe"}, SHORT, 1.575),
}


@pytest.mark.parametrize(("api", "request_", "step", "dollars"), CASES.values(), ids=CASES)
def test_a_reply_is_priced_as_it_is_billed(api, request_, step, dollars):
    with brokered([{"text": "Hello.", **step}], api) as (_, broker):
        ask(broker, {**request_, "stream": True})
    assert broker.relay.usage.cost_usd == pytest.approx(dollars)


def test_each_reply_has_its_own_model_and_its_own_length():
    with brokered([{"text": "Hello.", "usage": [150_000, 0, 1000], "repeat": True}]) as (_, broker):
        for model in ("claude-haiku-4-5", "claude-sonnet-4-5", "claude-sonnet-4-5"):
            ask(broker, {"model": model})
    assert broker.relay.usage.cost_usd == pytest.approx(0.155 + 2 * 0.465)


@pytest.mark.parametrize("model", ["gpt-6.2-sol", "qwen-at-home"])
@pytest.mark.parametrize("price", [0, 7])
def test_the_engines_own_prices_win(model, price):
    with brokered([{"text": "Hello.", **SHORT}], OpenAi(), prices=Prices(input=price, output=0)) as (_, broker):
        ask(broker, {"model": model})
    assert (broker.relay.usage.cost_usd, broker.relay.prices.advice) == (price / 10, None)


def test_an_absurd_count_stops_the_call():
    with brokered([{"text": "Hello.", "usage": [10**400, 0, 1], "repeat": True}]) as (_, broker):
        assert [ask(broker)[0] for _ in range(2)] == [200, 429]
    assert broker.relay.stop_reason.code == "budget-exceeded" and broker.relay.usage.tokens < 2**63


@pytest.mark.parametrize(
    ("url", "model"),
    [
        ("https://chatgpt.com/backend-api/codex", "gpt-6.2-sol"),
        ("https://api.groq.com/openai/v1", "llama-3.3-70b-versatile"),
    ],
)
def test_a_subscription_and_another_host_have_listed_prices(url, model):
    prices = PriceList(url, None)
    assert 0 < prices.priced(Tokens(fresh=100_000), [model], {}).cost_usd <= 0.2 and not prices.advice


def test_the_table_is_loaded_only_with_an_agent():
    modules = "touchstone.cli.main, touchstone.cli.repository.run_due"
    modules += ", touchstone.worker.wake, touchstone.engines.command.engine"
    subprocess.run(
        [sys.executable, "-c", f"import sys, {modules}; sys.exit('genai_prices' in sys.modules)"], check=True
    )
