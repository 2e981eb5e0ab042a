"""Forwards one port from a command's network namespace to the same port on the host, where the broker listens."""

import contextlib
import socket
import threading


class Relay:
    """Create it before the fork. Then the command's process calls `send_to_launcher`, and the launcher `start`."""

    def __init__(self, port: int) -> None:
        self._port = port
        self._launcher_end, self._command_end = socket.socketpair()

    def send_to_launcher(self) -> None:
        """Listen inside the namespace, and hand the socket to the launcher, which is outside."""
        with socket.create_server(("127.0.0.1", self._port)) as listener:
            socket.send_fds(self._command_end, [b"!"], [listener.fileno()])

    def start(self) -> None:
        self._command_end.close()
        threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self) -> None:
        for handle in socket.recv_fds(self._launcher_end, 1, 1)[1]:
            listener = socket.socket(fileno=handle)
            while True:
                threading.Thread(target=self._join, args=(listener.accept()[0],), daemon=True).start()

    def _join(self, inside: socket.socket) -> None:
        with inside, contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self._port)) as outside:
            threading.Thread(target=_copy, args=(inside, outside), daemon=True).start()
            _copy(outside, inside)


def _copy(source: socket.socket, sink: socket.socket) -> None:
    with contextlib.suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(1 << 16):
            sink.sendall(data)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_WR)
