"""A slow link on loopback, which also counts round trips."""

import contextlib
import queue
import socket
import threading
import time
from dataclasses import dataclass

from tests.hosts.endpoints import Endpoint

_CHUNK_BYTES = 1 << 16


@dataclass
class _Side:
    """`depth` is the longest chain of messages, each sent after the last arrived, that has reached it."""

    stream: socket.socket
    depth: int = 0


class SlowLink(Endpoint):
    """Passes connections on to a port. TCP's handshake is delayed too; its slow start is not imitated.

    `round_trips` is the longest chain of messages on any connection, and `received` counts the bytes
    from the server. The caller may reset both.
    """

    def __init__(
        self, name: str, port: int, round_trip: float, bytes_per_second: float = float("inf")
    ) -> None:
        super().__init__(name)
        self._target, self._delay, self._rate = ("127.0.0.1", port), round_trip / 2, bytes_per_second
        self.round_trips = self.received = 0
        self._socket.listen(128)
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        super().close()

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=(self._socket.accept()[0],), daemon=True).start()

    def _serve(self, accepted: socket.socket) -> None:
        # The client would know of the connection after two crossings, and the server after three.
        time.sleep(2 * self._delay)
        with contextlib.suppress(OSError), accepted, socket.create_connection(self._target) as onward:
            client, server = _Side(accepted, 2), _Side(onward, 3)
            threads = []
            for source, sink in ((client, server), (server, client)):
                source.stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
                under_way: queue.SimpleQueue[tuple[float, int, bytes]] = queue.SimpleQueue()
                earliest = time.monotonic() + (self._delay if source is server else 0)
                threads += [
                    threading.Thread(target=self._take, args=(source, under_way, earliest), daemon=True),
                    threading.Thread(
                        target=self._deliver, args=(under_way, sink, sink is client), daemon=True
                    ),
                ]
            for thread in threads:
                thread.start()
            for thread in threads:
                thread.join()

    def _take(
        self, source: _Side, under_way: queue.SimpleQueue[tuple[float, int, bytes]], free: float
    ) -> None:
        with contextlib.suppress(OSError):
            while data := source.stream.recv(_CHUNK_BYTES):
                free = max(free, time.monotonic()) + len(data) / self._rate
                under_way.put((free + self._delay, source.depth + 1, data))
        under_way.put((0, 0, b""))

    def _deliver(
        self, under_way: queue.SimpleQueue[tuple[float, int, bytes]], sink: _Side, home: bool
    ) -> None:
        with contextlib.suppress(OSError):
            for due, depth, data in iter(under_way.get, (0, 0, b"")):
                time.sleep(max(0, due - time.monotonic()))
                sink.depth = max(sink.depth, depth)
                if home:
                    self.round_trips = max(self.round_trips, depth // 2)
                    self.received += len(data)
                sink.stream.sendall(data)
        with contextlib.suppress(OSError):
            sink.stream.shutdown(socket.SHUT_WR)
