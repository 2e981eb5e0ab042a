"""What the broker adds to a streamed request. The caller, the broker and the endpoint are three processes."""

import http.client
import json
import multiprocessing
import socketserver
import statistics
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Literal

from benchmarks.subject import TIMEOUT_SECONDS, Measure, Sample, Subject
from touchstone.config.schema import Budget
from touchstone.engines.broker.apis import Anthropic
from touchstone.engines.broker.endpoint import Endpoint
from touchstone.engines.broker.meter import Allowance
from touchstone.engines.broker.server import Broker

Figure = Literal["first byte", "whole", "each event"]

_TOOL_RESULT = {"type": "tool_result", "tool_use_id": "toolu_1", "content": "    total += price(item, 1)\n" * 31}
_KILOBYTE_TURN = {"role": "user", "content": [_TOOL_RESULT]}


def _event(kind: str, **fields: object) -> bytes:
    return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n".encode()


_START = _event("message_start", message={"usage": {"input_tokens": 1}})
_DELTA = _event("content_block_delta", index=0, delta={"type": "text_delta", "text": "a few more words"})
_END = _event("message_delta", delta={"stop_reason": "end_turn"}, usage={"output_tokens": 1})


@dataclass(frozen=True)
class Exchange:
    """`pause` is the seconds between events, and `repeats` the requests each way that make one sample."""

    kilobytes: int = 50
    events: int = 100
    pause: float = 0
    repeats: int = 100

    @property
    def body(self) -> bytes:
        request = {"model": "stub", "stream": True, "tools": [{"name": "Bash"}]}
        return json.dumps({**request, "messages": [_KILOBYTE_TURN] * self.kilobytes}).encode()


def added(_subject: Subject, figure: Figure, exchange: Exchange) -> Measure:
    """The median through the broker, less the median without it. The two take turns."""
    body = exchange.body

    def measure() -> Sample:
        model = _Model(exchange)
        endpoint = Endpoint(Anthropic(), f"http://127.0.0.1:{model.server_port}/v1", "STUB_KEY", "made-up-key")
        broker = Broker(endpoint, Allowance.for_audit(Budget()))
        with _serving(model), _serving(broker):
            ports = (model.server_port, broker.port)
            pairs = [
                [_ask(port, broker.token, body, exchange)[figure] for port in ports] for _ in range(exchange.repeats)
            ]
        direct, brokered = map(statistics.median, zip(*pairs, strict=True))
        return Sample((brokered - direct) * 1000)

    return measure


def _ask(port: int, token: str, body: bytes, exchange: Exchange) -> dict[Figure, float]:
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=TIMEOUT_SECONDS)) as connection:
        started = time.monotonic()
        connection.request("POST", "/v1/messages", body, {"x-api-key": token})
        reply = connection.getresponse()
        parts = [(part, time.monotonic()) for part in iter(lambda: reply.read1(1 << 16), b"")]
        ended = time.monotonic()
    text = b"".join(part for part, _ in parts)
    if text.count(_DELTA) != exchange.events or not text.endswith(_END):
        raise SystemExit(f"port {port} did not pass the stream on (HTTP {reply.status}): {text[-300:]!r}")
    lags = [arrived - sent for part, arrived in parts for sent in _times_sent(part)] if exchange.pause else [0]
    return {"first byte": parts[0][1] - started, "whole": ended - started, "each event": statistics.median(lags)}


def _times_sent(part: bytes) -> list[float]:
    return [float(line[2:]) for line in part.splitlines() if line.startswith(b": ")]


@contextmanager
def _serving(server: socketserver.TCPServer) -> Iterator[None]:
    process = multiprocessing.get_context("fork").Process(target=server.serve_forever)
    process.start()
    try:
        yield
    finally:
        process.kill()
        process.join()
        server.server_close()


class _Model(ThreadingHTTPServer):
    def __init__(self, exchange: Exchange) -> None:
        super().__init__(("127.0.0.1", 0), _Reply)
        self.exchange = exchange


class _Reply(BaseHTTPRequestHandler):
    """As the vendors do, it keeps the connection and sends each event as a chunk."""

    server: _Model
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["content-length"]))
        self.wfile.write(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n")
        for event in (_START, *[_DELTA] * self.server.exchange.events, _END, b""):
            self._send(event)

    def _send(self, event: bytes) -> None:
        if event is _DELTA and (pause := self.server.exchange.pause):
            time.sleep(pause)
            event = f": {time.monotonic()}\n".encode() + event
        self.wfile.write(b"%x\r\n%b\r\n" % (len(event), event))
