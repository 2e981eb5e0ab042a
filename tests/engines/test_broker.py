"""What a holder of the token can and cannot do."""

import contextlib
import datetime
import gzip
import http.client
import http.server
import ipaddress
import json
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.agents.scripted_model import ScriptedModel
from tests.support.waiting import wait_until
from touchstone.config.schema import Budget, Prices
from touchstone.core.usage import Usage
from touchstone.engines.broker.apis import Anthropic, OpenAi
from touchstone.engines.broker.endpoint import Endpoint
from touchstone.engines.broker.meter import Allowance, PriceList, ReplyCounter
from touchstone.engines.broker.server import REQUEST_BYTES, Broker

KEY = "canary-4f1d9c27b8e6a035"
REQUEST = {"model": "m", "stream": True}
TEXT = {"text": "Hello.", "repeat": True}
AT_ONCE = {"headers": {"retry-after": "0"}}
FREE = PriceList("", Prices(input=0, output=0))
both_apis = pytest.mark.parametrize("api", [Anthropic(), OpenAi()], ids=["anthropic", "openai"])


def broker_for(url, api=None, **budget):
    endpoint = Endpoint(api or Anthropic(), f"{url}/v1", "MODEL_KEY", KEY)
    return Broker(endpoint, Allowance.for_audit(Budget(**budget)))


@contextlib.contextmanager
def brokered(steps, api=None, **budget):
    with ScriptedModel(steps, KEY) as model, broker_for(model.url, api, **budget) as broker:
        yield model, broker


def post(broker, body=REQUEST, path=None, method="POST", headers=None):
    connection = http.client.HTTPConnection("127.0.0.1", broker.port, timeout=20)
    data = body if isinstance(body, str) else json.dumps(body)
    headers = {"x-api-key": broker.token, **(headers or {})}
    connection.request(method, path or f"/v1{broker.api.billed_routes[0]}", data, headers)
    return connection


def send(*args, **options):
    return post(*args, **options).getresponse()


def ask(broker, *args, **options):
    with send(broker, *args, **options) as reply:
        return reply.status, reply.read().decode()


@both_apis
def test_the_token_is_swapped_for_the_key_and_usage_is_priced(api, monkeypatch):
    monkeypatch.setenv("OPENAI_PROJECT", "ours")
    monkeypatch.setenv("ANTHROPIC_WORKSPACE_ID", '"wrkspc_ours"')
    with brokered([TEXT], api, prices=Prices(input=1000, cached=100, output=10_000)) as (model, broker):
        status, text = ask(broker, headers={"openai-project": "theirs", "x-forwarded-host": "other.invalid"})
    assert status == 200 and "Hello." in text
    assert broker.relay.usage == Usage(1000, 200, 50, 1.52)
    headers = model.requests[0]["headers"]
    assert broker.token not in str(headers) and "x-forwarded-host" not in headers
    assert headers.get("openai-project") == ("ours" if isinstance(api, OpenAi) else None)
    assert headers.get("anthropic-workspace-id") == ("wrkspc_ours" if isinstance(api, Anthropic) else None)


def test_an_unstreamed_reply_is_counted_and_token_counting_is_free():
    with brokered([TEXT]) as (_, broker):
        assert ask(broker, {"model": "m"})[0] == 200
        assert ask(broker, path="/v1/messages/count_tokens?beta=true") == (200, '{"input_tokens": 1000}')
    assert broker.relay.usage == Usage(1000, 200, 50, 0.01905)


def test_an_earlier_calls_token_is_refused():
    with brokered([TEXT]) as (_, earlier):
        pass
    with brokered([TEXT]) as (model, broker):
        assert ask(broker, "", headers={"x-api-key": earlier.token})[0] == 401
    assert not model.requests


def test_only_model_routes_and_bounded_json_are_forwarded():
    paths = [
        "/v1/files",
        "/v1/messages/batches",
        "/v1/messages/../files",
        "/v1/messages?x=1",
        "/v1/responses",
    ]
    with brokered([TEXT]) as (model, broker):
        assert [ask(broker, "", path)[0] for path in paths] == [404] * len(paths)
        assert ask(broker, "", method="GET")[0] == 501
        assert ask(broker, "", headers={"content-length": str(REQUEST_BYTES + 1)})[0] == 413
        assert ask(broker, "", headers={"content-length": "-1"})[0] == 411
        assert ask(broker, {"input": [[]] * 600_000})[0] == 413
        assert ask(broker, "[" * 100_000)[0] == 400
    assert not model.requests


def content(block):
    return {"messages": [{"role": "user", "content": [block]}]}


def test_requests_that_reach_beyond_the_model_are_refused():
    url = "https://elsewhere.invalid/x"
    extras = [
        {"tools": [{"type": "web_search_20250305", "name": "web_search"}]},
        {"Tools": [{"Type": "not_yet_invented"}]},
        {"input": [{"type": "additional_tools", "tools": [{"type": "namespace", "tools": [{"type": "shell"}]}]}]},
        {"mcp_servers": [{"name": "x"}]},
        content({"type": "tool_result", "content": [{"type": "image", "source": {"type": "url", "url": url}}]}),
        content({"type": "document", "source": {"type": "file", "file_id": "file_1"}}),
        {"input": [{"content": [{"type": "input_image", "image_url": url}]}]},
        {"type": "tool_use", "input": [{"content": [{"type": "input_file", "file_url": url}]}]},
        {"background": True},
        {"previous_response_id": "resp_1"},
    ]
    with brokered([TEXT]) as (model, broker):
        assert [ask(broker, {**REQUEST, **extra})[0] for extra in extras] == [403] * len(extras)
    assert not model.requests


def test_mentioning_a_url_or_showing_a_local_image_is_allowed():
    extras = [
        content({"type": "tool_use", "input": {"url": "https://docs.invalid", "type": "web_page"}}),
        {"tools": [{"name": "Open", "input_schema": {"properties": {"url": {"type": "string"}}}}]},
        {"input": [{"content": [{"type": "input_image", "image_url": "data:image/png;base64,AAAA"}]}]},
    ]
    with brokered([TEXT]) as (_, broker):
        assert [ask(broker, {**REQUEST, **extra})[0] for extra in extras] == [200] * len(extras)


def test_a_redirect_is_not_followed():
    with ScriptedModel([TEXT]) as rival:
        moved = {"status": 307, "headers": {"location": f"{rival.url}/v1/messages"}}
        with brokered([moved]) as (_, broker):
            assert ask(broker)[0] == 429
    assert not rival.requests and "redirect" in str(broker.relay.stop_reason)


@pytest.mark.parametrize("status", [400, 401])
def test_an_echoed_key_is_redacted(status):
    with brokered([{"status": status, "error": {"message": f"no: {KEY}"}}]) as (_, broker):
        seen = ask(broker)[1] + str(broker.relay.stop_reason)
    assert KEY not in seen and "no: <redacted>" in seen


@both_apis
def test_a_reply_is_counted_though_abandoned(api):
    release = threading.Event()
    with brokered([{**TEXT, "hold": release}], api, audit_tokens=1250) as (model, broker):
        with contextlib.closing(post(broker)):
            wait_until(lambda: model.requests)
        release.set()
        assert ask(broker)[0] == 429
    assert (broker.relay.usage.tokens, len(model.requests)) == (1250, 1)


@both_apis
def test_a_cut_stream_is_estimated_each_time(api):
    with brokered([{**TEXT, "cut": True, **AT_ONCE}], api) as (model, broker):
        ask(broker, {**REQUEST, "padding": "word " * 1000})
    assert broker.relay.usage.tokens >= 5 * 1200 and broker.relay.usage.cost_usd > 0.07
    assert (broker.relay.stop_reason.code, len(model.requests)) == ("engine-unavailable", 5)


def test_a_reply_that_reports_no_tokens_is_not_free():
    counter = ReplyCounter(OpenAi(), FREE, REQUEST, request_bytes=4000)
    counter.add({"type": "response.completed", "response": {"usage": {"input_tokens": 0, "output_tokens": 0}}})
    assert counter.usage.tokens == 1000


def test_concurrent_requests_overshoot_the_budget_by_at_most_one_reply():
    with (
        brokered([{**TEXT, "delay": 0.1}], audit_tokens=2000) as (model, broker),
        ThreadPoolExecutor(12) as pool,
    ):
        statuses = sorted(pool.map(lambda _: ask(broker)[0], range(12)))
    assert statuses == [200] * 2 + [429] * 10
    assert (len(model.requests), broker.relay.stop_reason.code) == (2, "budget-exceeded")


@pytest.mark.parametrize(
    ("step", "code", "requests"),
    [
        ({"status": 429, "headers": {"retry-after": "0"}}, "engine-rate-limited", 5),
        ({"status": 529, "headers": {"retry-after": "0"}}, "engine-unavailable", 5),
        ({"status": 429, "headers": {"retry-after": "241"}}, "engine-rate-limited", 1),
        ({"status": 400, "error": {"message": "Your credit balance is too low"}}, "engine-no-credit", 1),
        ({"status": 429, "error": {"details": {"error_code": "enforced_spend_limit_reached"}}}, "engine-no-credit", 1),
        ({"status": 402}, "engine-no-credit", 1),
        ({"status": 403}, "engine-auth", 1),
    ],
)
def test_a_paid_run_waits_only_for_what_is_short_and_only_so_often(step, code, requests):
    with brokered([{"text": "Paid."}, {**step, "repeat": True}]) as (model, broker):
        assert [ask(broker)[0] for _ in range(3)] == [200, 429, 429]
    assert (broker.relay.stop_reason.code, len(model.requests) - 1) == (code, requests)


def test_a_refusal_inside_a_stream_is_recognised_and_redacted():
    failed = {"stream_error": {"code": "insufficient_quota", "message": f"nothing left for {KEY}"}}
    with brokered([failed], OpenAi()) as (_, broker):
        assert KEY not in ask(broker)[1]
    assert "nothing left for <redacted>" in str(broker.relay.stop_reason)
    assert (broker.relay.stop_reason.code, broker.relay.usage) == ("engine-no-credit", Usage())


@pytest.mark.parametrize(
    ("error", "code"),
    [
        ("credit_balance_exhausted", "engine-no-credit"),
        ("project_spend_limit_exceeded", "engine-no-credit"),
        ("organization_usage_limit_exceeded", "engine-no-credit"),
        ("usage_not_included", "engine-no-credit"),
        ("slow_down", "engine-rate-limited"),
        ("server_is_overloaded", "engine-unavailable"),
        ("rate_limit_exceeded", "engine-rate-limited"),
        ("invalid_api_key", "engine-auth"),
        (402, "engine-no-credit"),
        (429, "engine-rate-limited"),
        (502, "engine-unavailable"),
    ],
)
def test_a_failed_response_is_named_by_its_code_alone(error, code):
    with brokered([{"stream_error": {"code": error}, "repeat": True, **AT_ONCE}], OpenAi()) as (_, broker):
        ask(broker)
    assert broker.relay.stop_reason.code == code


def test_a_fault_of_the_request_inside_a_stream_reaches_the_cli_redacted():
    failed = {"stream_error": {"code": "context_length_exceeded", "message": f"too long for {KEY}"}}
    with brokered([failed], OpenAi()) as (model, broker):
        assert "too long for <redacted>" in ask(broker)[1]
    assert (broker.relay.stop_reason, len(model.requests)) == (None, 1)


def test_a_compaction_at_the_endpoint_is_counted():
    answer = {"input_tokens": 23_000, "output_tokens": 1000}
    iterations = [{"type": "compaction", "input_tokens": 180_000, "output_tokens": 3500}, {"type": "message", **answer}]
    counter = ReplyCounter(Anthropic(), FREE, REQUEST, request_bytes=0)
    counter.add({"type": "message_delta", "usage": {**answer, "iterations": iterations}})
    assert counter.usage == Usage(203_000, 0, 4500)


def test_only_the_reply_headers_that_the_cli_needs_reach_it():
    headers = {"x-reasoning-included": "true", "x-request-id": KEY, "openai-organization": "ours", "set-cookie": "a=b"}
    with brokered([{**TEXT, "headers": headers}], OpenAi()) as (model, broker), send(broker) as reply:
        assert [reply.getheader(name) for name in headers] == ["true", "<redacted>", None, None]
    assert model.requests[0]["headers"]["accept-encoding"] == "identity"


@pytest.mark.parametrize(("encoding", "pack"), [("identity", bytes), ("gzip", gzip.compress)])
def test_a_stream_in_arbitrary_chunks_arrives_intact_and_is_counted(encoding, pack):
    stream = (
        'event: message_start\r\ndata: {"type": "message_start", "message": {"usage": {"input_tokens": 7}}}\r\n\r\n'
        ': keep-alive\n\ndata:{"type": "content_block_delta", "delta": {"text": "修复\u2028"}}\n\n'
        'data: {"type": "message_delta", "usage": {"input_tokens": null, "output_tokens": 3}}   '
    )

    class Chunked(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            head = f"HTTP/1.1 200 OK\r\ncontent-encoding: {encoding}\r\ntransfer-encoding: chunked\r\n\r\n"
            chunks = b"".join(b"1\r\n%c\r\n" % byte for byte in pack(stream.encode()))
            self.wfile.write(head.encode() + chunks + b"0\r\n\r\n")

    with http.server.HTTPServer(("127.0.0.1", 0), Chunked) as model:
        threading.Thread(target=model.handle_request, daemon=True).start()
        with broker_for(f"http://127.0.0.1:{model.server_port}") as broker:
            assert ask(broker) == (200, stream)
    assert (broker.relay.usage, broker.relay.stop_reason) == (Usage(7, 0, 3, 0.00033), None)


def test_a_proxy_serves_remote_endpoints_and_never_loopback(monkeypatch):
    with ScriptedModel([]) as proxy:
        monkeypatch.setenv("HTTPS_PROXY", proxy.url)
        monkeypatch.setenv("HTTP_PROXY", proxy.url)
        with brokered([TEXT]) as (_, broker):
            assert ask(broker)[0] == 200
        with broker_for("https://model.invalid") as broker:
            ask(broker)
    assert [(each["method"], each["path"]) for each in proxy.requests] == [("CONNECT", "model.invalid:443")]
    assert (broker.relay.stop_reason.code, broker.relay.usage) == ("engine-unavailable", Usage())


def write_self_signed_certificate(file):
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=scripted")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    certificate = builder.add_extension(address, critical=False).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    file.write_bytes(certificate.public_bytes(pem) + private)


def test_a_private_certificate_is_trusted_only_through_ssl_cert_file(tmp_path, monkeypatch):
    write_self_signed_certificate(tmp_path / "model.pem")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "model.pem")
    with ScriptedModel([TEXT], KEY, tls=tls) as model:
        with broker_for(model.url) as broker:
            ask(broker)
        assert "CERTIFICATE_VERIFY_FAILED" in str(broker.relay.stop_reason)
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "model.pem"))
        with broker_for(model.url) as broker:
            assert ask(broker)[0] == 200


@pytest.mark.parametrize(
    "offer", [{"tools": [{"name": "Bash"}]}, {"input": [{"tools": [{"type": "custom"}]}]}], ids=["top", "item"]
)
def test_once_tools_are_offered_no_other_model_or_tier_can_be_had(offer):
    dearer = {"model": "dear", "MODEL": "dear", "service_tier": "priority", "models": ["dear"], **offer}
    with brokered([TEXT]) as (model, broker):
        for request in ({"model": "helper"}, {"model": "main", "speed": "standard", **offer}, dearer, {"n": 1}):
            assert ask(broker, request)[0] == 200
    own = {"model": "main", "speed": "standard"}
    sent = [request["body"] for request in model.requests]
    assert sent == [{"model": "helper"}, own | offer, own | offer, own | {"n": 1}]
