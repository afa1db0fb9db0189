"""Loopback ports with no SSH server of their own: closed, silent, or relayed to a host."""

import contextlib
import socket
import threading


class Endpoint:
    """A port that refuses connections. It stays bound, so that no other test is given it."""

    user = "deploy"

    def __init__(self, name):
        self.name = name
        self._socket = socket.socket()
        self._socket.bind(("127.0.0.1", 0))
        self.port = self._socket.getsockname()[1]

    def close(self):
        self._socket.close()


class SilentEndpoint(Endpoint):
    """The kernel accepts connections, and nobody ever answers."""

    def __init__(self, name):
        super().__init__(name)
        self._socket.listen(128)


class Relay(Endpoint):
    """Passes connections on to a host, and cuts each after `cut_after` bytes from the server.

    `cut_after` may be changed at any time; None never cuts. `received` has the bytes that each
    connection so far got from the server.
    """

    def __init__(self, name, host, cut_after):
        super().__init__(name)
        self.user, self.cut_after, self.received = host.user, cut_after, []
        self._target = ("127.0.0.1", host.port)
        self._ends, self._frozen = [], set()
        self._socket.listen(128)
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        """Ends the present connections. New ones work."""
        _hang_up(*self._ends)

    def freeze(self):
        """The present connections stay open and lose every byte, as behind a NAT that forgot them."""
        self._frozen.update(self._ends)

    def close(self):
        _hang_up(self._socket, *self._ends)
        for end in (self._socket, *self._ends):
            end.close()

    def _accept(self):
        while True:
            try:
                client, _ = self._socket.accept()
            except OSError:
                return
            try:
                server = socket.create_connection(self._target)
            except OSError:
                client.close()
                continue
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._ends += [client, server]
            self.received.append(0)
            for arguments in ((client, server, None), (server, client, len(self.received) - 1)):
                threading.Thread(target=self._copy, args=arguments, daemon=True).start()

    def _copy(self, source, sink, counter):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                if source in self._frozen:
                    continue
                limit = None if counter is None else self.cut_after
                if limit is not None:
                    data = data[: max(0, limit - self.received[counter])]
                if counter is not None:
                    self.received[counter] += len(data)
                sink.sendall(data)
                if limit is not None and self.received[counter] >= limit:
                    break
        _hang_up(source, sink)


def _hang_up(*ends):
    for end in ends:
        with contextlib.suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)
