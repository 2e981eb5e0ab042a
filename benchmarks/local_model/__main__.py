"""Runs one audit against a llama.cpp server, and compares the recorded tokens with the server's own counters."""

import argparse
import re
import shutil
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import httpx2
import tomlkit

from benchmarks import fixtures
from benchmarks.subject import Subject
from touchstone.config.locate import CONFIG_NAME

_MODEL = "small"
_START_SECONDS = 120
_AUDIT_SECONDS = 1800
# Codex's own instructions would more than double the time on a CPU.
_INSTRUCTIONS = {"instructions.txt": "Answer with one JSON object.\n"}
_ARGUMENTS = {"codex": ["-c", 'model_instructions_file="instructions.txt"']}


@contextmanager
def llama_server(program: str, model: Path, context: int, log: Path) -> Iterator[httpx2.Client]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [
        *("nice", program, "--model", str(model), "--alias", _MODEL, "--host", "127.0.0.1", "--port", str(port)),
        *("--ctx-size", str(context), "--parallel", "1", "--threads", "1", "--n-predict", "128", "--seed", "1"),
        *("--jinja", "--metrics", "--no-webui", "--offline"),
    ]
    with (
        log.open("wb") as output,
        subprocess.Popen(command, stdout=output, stderr=output) as server,
        httpx2.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=_START_SECONDS) as client,
    ):
        try:
            deadline = time.monotonic() + _START_SECONDS
            while not _is_ready(client):
                if server.poll() is not None or time.monotonic() > deadline:
                    sys.exit(f"{program} did not start:\n{log.read_text(errors='replace')[-2000:]}")
                time.sleep(0.2)
            yield client
        finally:
            server.kill()


def _is_ready(server: httpx2.Client) -> bool:
    with suppress(httpx2.TransportError):
        return server.get("/health").is_success
    return False


def audit(folder: Path, engine: str, url: str) -> tuple[int, int, int, float]:
    """The recorded input, cached and output tokens, and the dollars."""
    subject = Subject(Path(sys.executable).with_name("touchstone"), folder)
    fixtures.write(folder, {"home/.gitconfig": "[user]\nname = Benchmark\nemail = benchmark@example.invalid\n"})
    checkout = fixtures.repository(subject, "app", fixtures.FAULTY_APP | _INSTRUCTIONS)
    limits = {"timeout_seconds": _AUDIT_SECONDS, "extra_args": _ARGUMENTS.get(engine, [])}
    settings = {
        "version": 2,
        "state_dir": str(folder / "state"),
        "forge": {"provider": "local"},
        "engine": {"name": engine, "model": _MODEL, "local_url": url, **limits},
        "loop": {"code": {"brief": "builtin:code-audit"}},
    }
    fixtures.write(checkout, {CONFIG_NAME: tomlkit.dumps(settings)})
    for arguments in (["doctor"], ["run", "code"]):
        print("$ touchstone", *arguments, flush=True)
        subprocess.run(
            [subject.executable, *arguments], cwd=checkout, env=subject.environment, timeout=2 * _AUDIT_SECONDS
        )
    with closing(sqlite3.connect(folder / "state/state.sqlite")) as state:
        query = "SELECT total(input_tokens), total(cached_tokens), total(output_tokens), total(cost_usd) FROM usage"
        fresh, cached, output, dollars = state.execute(query).fetchone()
    return int(fresh), int(cached), int(output), dollars


def counted_by(server: httpx2.Client) -> tuple[int, ...]:
    """The tokens that the server has read, without those from its cache, and written."""
    counters = dict(re.findall(r"^llamacpp:(\w+) (\S+)", server.get("/metrics").text, re.MULTILINE))
    return tuple(int(float(counters[name])) for name in ("prompt_tokens_total", "tokens_predicted_total"))


def main() -> str | None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.local_model", description=__doc__)
    parser.add_argument("model", type=Path, help="a GGUF file")
    parser.add_argument("--server", default="llama-server", help="llama.cpp's server")
    parser.add_argument("--engine", default="codex")
    parser.add_argument("--context", type=int, default=8192, help="in tokens")
    options = parser.parse_args()
    if not shutil.which(options.server):
        return f"{options.server} was not found; install llama.cpp, and name its server with LLAMA_SERVER=path"
    with (
        tempfile.TemporaryDirectory(dir="/var/tmp") as folder,
        llama_server(options.server, options.model, options.context, Path(folder, "server.log")) as server,
    ):
        fresh, cached, output, dollars = audit(Path(folder), options.engine, str(server.base_url))
        read, written = counted_by(server)
        for log in Path(folder).glob("state/run-logs/*"):
            print(f"\nThe end of {log.name}:\n{log.read_text(errors='replace')[-1500:]}")
    print(f"\nTouchstone recorded {fresh:,} input, {cached:,} cached and {output:,} output tokens, for ${dollars:.2f}.")
    print(f"llama.cpp counted {read:,} input and {written:,} output tokens.")
    if not written:
        return "The model never answered."
    return None if (fresh, output, dollars) == (read, written, 0) else "The figures differ."


sys.exit(main())
