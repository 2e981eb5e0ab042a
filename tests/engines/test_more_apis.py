"""The broker over Chat Completions and Gemini's API."""

import json

import pytest
from genai_prices import Usage as Tokens
from genai_prices import calc_price

from tests.engines.test_broker import KEY, TEXT, ask, brokered
from touchstone.config.schema import Prices
from touchstone.core.usage import Usage
from touchstone.engines.broker.apis import Chat, Gemini

CHAT = "/v1/chat/completions"
GENERATE = "/v1beta/models/gemini-2.5-pro:generateContent"
STREAM = "/v1beta/models/gemini-2.5-pro:streamGenerateContent?alt=sse"
CONTENTS = {"contents": [{"role": "user", "parts": [{"text": "Hello."}]}]}
FUNCTIONS = {"tools": [{"functionDeclarations": [{"name": "fetch", "parametersJsonSchema": {"fileData": {}}}]}]}
STREAMS = [(Chat(), CHAT, {"model": "m", "stream": True}), (Gemini(), STREAM, CONTENTS)]
WHOLE = [(Chat(), CHAT, {"model": "m"}), (Gemini(), GENERATE, CONTENTS)]


@pytest.mark.parametrize(("api", "path", "body"), STREAMS + WHOLE)
def test_a_reply_is_signed_counted_and_priced_until_the_limit(api, path, body):
    prices = Prices(input=1000, cached=100, output=10_000)
    with brokered([{"shell": "make", "repeat": True}], api, prices=prices, audit=1) as (model, broker):
        status, text = ask(broker, body, path, headers={"x-api-key": "", "x-goog-api-key": broker.token})
        assert status == 200 and "make" in text and KEY not in text
        assert ask(broker, body, path)[0] == 400
    assert (broker.relay.usage, broker.relay.tool_calls) == (Usage(1000, 200, 50, 1.52), 1)
    assert broker.relay.stop_reason.code == "budget-exceeded"
    (request,) = model.requests
    assert broker.token not in str(request)


def test_usage_is_always_asked_for_but_passed_on_only_to_a_client_that_wants_it():
    with brokered([TEXT], Chat()) as (_, broker):
        streams = [
            ask(broker, {"model": "m", "stream": True, "stream_options": {"include_usage": wanted}}, CHAT)[1]
            for wanted in (False, True)
        ]
    assert broker.relay.usage.tokens == 2 * 1250
    assert ["prompt_tokens" in stream for stream in streams] == [False, True]
    assert all("Hello." in stream and stream.endswith("}\n\ndata: [DONE]\n\n") for stream in streams)


@pytest.mark.parametrize(
    ("api", "path", "body", "more"),
    [
        (Gemini(), STREAM, CONTENTS, {"thoughtsTokenCount": 950}),
        (Chat(), CHAT, {"model": "gemini-2.5-pro", "stream": True}, {"total_tokens": 2200}),
    ],
)
def test_thinking_is_output_at_the_listed_price(api, path, body, more):
    with brokered([{**TEXT, "more_usage": more}], api) as (_, broker):
        ask(broker, body, path)
    listed = calc_price(Tokens(input_tokens=1200, cache_read_tokens=200, output_tokens=1000), "gemini-2.5-pro")
    assert broker.relay.usage == Usage(1000, 200, 1000, pytest.approx(float(listed.total_price)))


@pytest.mark.parametrize(("api", "path", "body"), STREAMS)
def test_a_cut_stream_is_estimated_and_asked_for_again(api, path, body):
    cut = {"text": "x" * 4000, "cut": True, "headers": {"retry-after": "0"}}
    with brokered([cut, TEXT], api) as (_, broker):
        text = ask(broker, body, path)[1]
    assert "Hello." in text and "xxx" not in text
    assert broker.relay.usage.output_tokens == 1000 + 50


def message(part):
    return {"messages": [{"role": "user", "content": [part]}]}


def test_chat_refuses_what_reaches_beyond_the_model():
    refused = [
        {"web_search_options": {}},
        {"search_parameters": {"mode": "on"}},
        {"tools": [{"type": "browser_search"}]},
        {"n": 100},
        message({"type": "image_url", "image_url": {"url": "https://a.invalid/x.png"}}),
        message({"type": "video_url", "video_url": "https://a.invalid/x.mp4"}),
        message({"type": "file", "file": {"file_data": "https://a.invalid/x.pdf"}}),
    ]
    function = {"name": "fetch", "parameters": {"properties": {"url": {"type": "string"}}}}
    allowed = {"n": 1, "tools": [{"type": "function", "function": function}]}
    allowed |= message({"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}})
    with brokered([TEXT], Chat()) as (model, broker):
        assert [ask(broker, body, CHAT)[0] for body in refused] == [403] * len(refused)
        assert ask(broker, allowed, "/v1/responses")[0] == 404
        assert not model.requests
        assert ask(broker, allowed, CHAT)[0] == 200


def test_gemini_refuses_what_reaches_beyond_the_model():
    refused = [
        *({"tools": [{tool: {}}]} for tool in ("googleSearch", "url_context", "codeExecution", "yetToBeInvented")),
        {"tools": {"functionDeclarations": [], "googleSearch": {}}},
        {"cached_content": "cachedContents/other"},
        {"generationConfig": {"candidateCount": 8}},
        {"contents": [{"parts": [{"fileData": {"fileUri": "https://a.invalid"}}]}]},
        {"contents": [{"parts": [{"functionResponse": {"parts": [{"file_data": {}}]}}]}]},
    ]
    routes = ("/v1beta/files", "/v1beta/models/../files:generateContent", STREAM.removesuffix("?alt=sse"))
    call = {"functionCall": {"name": "fetch", "args": {"fileData": "x", "tools": [{"a": 1}]}}}
    with brokered([TEXT], Gemini()) as (model, broker):
        assert [ask(broker, body, GENERATE)[0] for body in refused] == [403] * len(refused)
        assert [ask(broker, CONTENTS, route)[0] for route in routes] == [404] * len(routes)
        assert not model.requests
        assert ask(broker, {**FUNCTIONS, "contents": [{"parts": [call]}]}, GENERATE)[0] == 200


def test_the_model_in_geminis_path_is_pinned_and_counting_is_free():
    with brokered([TEXT], Gemini()) as (model, broker):
        ask(broker, CONTENTS, GENERATE.replace("generateContent", "countTokens"))
        assert not broker.relay.usage.tokens
        ask(broker, CONTENTS | FUNCTIONS, STREAM)
        ask(broker, {**CONTENTS, "model": "dear", "serviceTier": "priority"}, GENERATE.replace("2.5-pro", "dear"))
    last = model.requests[-1]
    assert (last["path"], last["body"]) == ("/v1/models/gemini-2.5-pro:generateContent", CONTENTS)


def quota(period):
    violation = {"quotaId": f"GenerateRequests{period}PerProjectPerModel"}
    return {"message": "You exceeded your current quota", "details": [{"violations": [violation]}]}


@pytest.mark.parametrize(
    ("status", "error", "code"),
    [
        (400, {"message": f"API key not valid: {KEY}", "details": [{"reason": "API_KEY_INVALID"}]}, "engine-auth"),
        (429, quota("PerMinute"), "engine-rate-limited"),
        (429, quota("PerDay"), "engine-no-credit"),
    ],
)
def test_geminis_refusals_are_named(status, error, code):
    with brokered([{"status": status, "error": error}], Gemini()) as (_, broker):
        text = ask(broker, CONTENTS, STREAM)[1]
    assert broker.relay.stop_reason.code == code
    assert KEY not in json.dumps([text, str(broker.relay.stop_reason)])
