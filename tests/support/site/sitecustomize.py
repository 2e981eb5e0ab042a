"""Put on the installed command's PYTHONPATH to set its clock, or to kill it. The product has no hook for tests.

TEST_NOW is the time at start. For a process that runs on while the clock is moved, TEST_CLOCK names a file with the
seconds to add to the real time. TEST_STEPS names a file that gets a line before each step: a write to the
database, a request to the forge, a git command that talks to it, or a confined command. Before step number
TEST_KILL_AT, or the one that follows push number TEST_KILL_AFTER_PUSH, the process is killed.
"""

import os
import signal
import sqlite3
import sys
import time
from datetime import datetime
from pathlib import Path

taken = []


def step(name):
    with Path(os.environ["TEST_STEPS"]).open("a") as steps:
        print(name, file=steps)
    is_after = taken.count("git push") == int(os.environ.get("TEST_KILL_AFTER_PUSH", -1))
    taken.append(name)
    if is_after or len(taken) == int(os.environ.get("TEST_KILL_AT", 0)):
        os.kill(os.getpid(), signal.SIGKILL)


def watch_processes(event, args):
    if event == "subprocess.Popen":
        words = set(args[1])
        for name in words & {"fetch", "push", "ls-remote", "-I"}:
            step("confined command" if name == "-I" else f"git {name}")
    elif event == "socket.connect":
        step("request")


def traced(connect):
    def connect_and_trace(*args, **options):
        connection = connect(*args, **options)

        def trace(statement):
            alone = not connection.in_transaction and statement.startswith(("INSERT", "UPDATE", "DELETE"))
            if args[0] != ":memory:" and (alone or statement.strip() == "COMMIT"):
                step("database write")

        connection.set_trace_callback(trace)
        return connection

    return connect_and_trace


if start := os.environ.get("TEST_NOW"):
    real_time = time.time
    shift = datetime.fromisoformat(start).timestamp() - real_time()
    time.time = lambda: real_time() + shift
elif clock := os.environ.get("TEST_CLOCK"):
    real_time = time.time
    time.time = lambda: real_time() + float(Path(clock).read_bytes())

if "TEST_STEPS" in os.environ:
    sys.addaudithook(watch_processes)
    sqlite3.connect = traced(sqlite3.connect)
