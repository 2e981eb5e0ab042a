"""`touchstone worker`: the remote end of the SSH executor."""

import sys
from argparse import ArgumentParser, Namespace

from touchstone.app.ssh_worker import serve
from touchstone.cli import output
from touchstone.executors.ssh import messages
from touchstone.executors.ssh.messages import GREETING, Answer, Event
from touchstone.ports.executor import Failure


def configure(parser: ArgumentParser) -> None:
    parser.epilog = "The request comes on standard input. When that closes, the work stops."


def execute(_: Namespace) -> int:
    _write(GREETING)
    request = messages.receive_request()
    messages.stop_when_abandoned(request.seconds)
    try:
        answer = serve(request, _send)
    except Exception as error:
        answer = Answer(failure=Failure.of(output.as_touchstone_error(error)))
    _send(Event(answer=answer))
    return 0


def _send(event: Event) -> None:
    _write(event.model_dump_json().encode() + b"\n")


def _write(line: bytes) -> None:
    sys.stdout.buffer.write(line)
    sys.stdout.buffer.flush()
