"""Runs the hub: its HTTP server, and the work that it does by the clock."""

import fcntl
import logging
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import uvicorn

from touchstone.core.errors import TouchstoneError
from touchstone.core.hub import OPERATOR_FILE, tokens
from touchstone.hub.grants import Grants
from touchstone.hub.limits import Learning, month_of
from touchstone.hub.notifications import Notifications
from touchstone.hub.routes import Routes
from touchstone.hub.settings import HubSettings
from touchstone.state.database import Database
from touchstone.state.hub.database import open_hub_database
from touchstone.state.hub.members import Members
from touchstone.state.hub.queue import Queue
from touchstone.state.hub.spending import Spending
from touchstone.system import folders

log = logging.getLogger(__name__)
_TICK_SECONDS = 2
_KEPT_SECONDS = 62 * 24 * 3600
_MOST_CONNECTIONS = 1000


def serve(settings: HubSettings, host: str, port: int, announce: Callable[[str], None]) -> None:
    with _only_hub(settings), _listen(host, port) as listener, open_hub_database(settings.database) as database:
        start(database, settings, time.time())
        header = f"Authorization: Bearer {tokens.campaign_token(settings.key)}\n"
        folders.write_privately(settings.state / OPERATOR_FILE, header.encode())
        # Each has a thread, so that a slow notification service does not hold up the queue.
        for task in (keep_up, lambda database, settings, now: Notifications(database, settings).tick(now)):
            threading.Thread(target=_repeat, args=(task, settings), daemon=True).start()
        address, port = listener.getsockname()[:2]
        announce(f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}")
        config = uvicorn.Config(
            Routes(database, settings).application(),
            log_level="error",
            lifespan="off",
            ws="none",
            server_header=False,
            limit_concurrency=_MOST_CONNECTIONS,
            timeout_graceful_shutdown=5,
        )
        uvicorn.Server(config).run([listener])


def start(database: Database, settings: HubSettings, now: float) -> None:
    with database.transaction():
        Members(database).enrol(settings.members, now, awaited=Learning(database).begin(now))


def keep_up(database: Database, settings: HubSettings, now: float) -> None:
    with database.transaction():
        Grants(database, settings.limits).make_offers(now)
        Spending(database).forget_before(month_of(now - _KEPT_SECONDS))
        Queue(database).forget_lapsed(now - _KEPT_SECONDS)


def _repeat(task: Callable[[Database, HubSettings, float], None], settings: HubSettings) -> None:
    while True:
        time.sleep(_TICK_SECONDS)
        try:
            with open_hub_database(settings.database) as database:
                task(database, settings, time.time())
        except TouchstoneError as error:
            log.error("%s", error)
        except Exception:
            log.exception("this is a bug in Touchstone; please report it")


@contextmanager
def _only_hub(settings: HubSettings) -> Iterator[None]:
    settings.state.mkdir(mode=0o700, parents=True, exist_ok=True)
    settings.database.touch(mode=0o600)
    with (settings.state / "hub.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            message = "another hub is using this folder; stop it, or name another with --state"
            raise TouchstoneError("already-running", message, path=str(settings.state)) from None
        yield


def _listen(host: str, port: int) -> socket.socket:
    try:
        family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address, family=family, backlog=_MOST_CONNECTIONS, dualstack_ipv6=host == "::")
    except (OSError, ValueError) as error:
        message = f"cannot listen on {host}, port {port}: {error}; choose another --host or --port"
        raise TouchstoneError("cannot-listen", message) from None
    # An answer's head and body are written separately, and the second would wait for the first to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
