"""The benchmark's own instruments."""

import contextlib
import socket
import sys
import threading

import pytest

from benchmarks.relay import SlowLink
from benchmarks.results import Bound, Figure, Result, markdown
from benchmarks.timing import NotDoneError, timed


def test_the_relay_counts_round_trips_from_the_handshake_on():
    def echo(server):
        with server.accept()[0] as stream:
            while data := stream.recv(100):
                stream.sendall(data)

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=echo, args=(server,), daemon=True).start()
        link = SlowLink("far", server.getsockname()[1], 0.01)
        with contextlib.closing(link), socket.create_connection(("127.0.0.1", link.port)) as client:
            for _ in range(3):
                client.sendall(b"ab")
                assert client.recv(2, socket.MSG_WAITALL) == b"ab"
    assert (link.round_trips, link.received) == (1 + 3, 6)


def test_a_command_is_weighed_alone_and_must_succeed(tmp_path):
    assert timed(["true"], tmp_path).megabytes < 30
    with_child = timed(["sh", "-c", '"$@"; :', "sh", sys.executable, "-c", "b'x' * (100 << 20)"], tmp_path)
    assert with_child.own_megabytes < 30 < 100 < with_child.megabytes
    with pytest.raises(NotDoneError, match="exited 1"):
        timed(["false"], tmp_path)


def test_a_miss_is_said():
    result = Result("work", [Figure("ratio", 1.5, Bound("at most", 2), Bound("at most", 1.3))])
    assert "| work | ratio | 1.50 | at most 2: met | at most 1.3: **missed** |" in markdown([result])
    assert not result.misses_a_must
    assert Result("work", [Figure("ratio", 2, Bound("under", 2))]).misses_a_must
