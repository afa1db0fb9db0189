"""A file that is read in pieces gives what it would give whole. Here, large means 3 kB."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleetdeploy.errors import CannotLookError
from fleetdeploy.lint import large, sources, workflow
from fleetdeploy.lint.hits import Text
from fleetdeploy.model.finding import LintSource
from fleetdeploy.model.stream import Stream

TOKEN = "ghp_" + "Zq7Lm2Xw9Rt4" * 3
LITERALS = ["cd /home/maria/é", "ping 192.168.4.9", "sudo -u maria ls", TOKEN]


@pytest.fixture
def small(monkeypatch):
    monkeypatch.setattr(large, "MOST_BYTES", 3000)
    monkeypatch.setattr(large, "_PIECE", 7000)


def in_chunks(data, size):
    return Stream(len(data), lambda: (data[at : at + size] for at in range(0, len(data), size)))


def boiled(name, data):
    text = Text(LintSource(name, b""))
    large.boil_down(text, data, lambda _: (), None)
    return text


def findings(*texts):
    return workflow.run(workflow.LintJob(texts)).result.findings


@pytest.mark.usefixtures("small")
@pytest.mark.parametrize(
    ("encoding", "gap"), [("utf-8", "\n"), ("utf-8", " "), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
def test_the_findings_and_their_places_are_those_of_the_whole(encoding, gap):
    chance = random.Random(19)
    filler = ["FROM here on", "see https://docs.example/home/maria", "naïve words"]
    parts = [chance.choice(LITERALS if chance.random() < 0.008 else filler) for _ in range(3000)]
    data = gap.join(["-", *parts, LITERALS[0]]).encode(encoding)

    text = boiled("a.txt", in_chunks(data, 1001))

    found = findings(text)
    assert found == findings(Text(LintSource("a.txt", data)))
    assert len(found) > 15
    assert len(text.text) < len(data) * 0.7


@pytest.mark.usefixtures("small")
def test_a_script_goes_on_after_its_payload():
    payload = random.Random(19).randbytes(50_000)
    data = b"#!/bin/sh\n" + b"true\n" * 1000 + payload + b"\ncd /home/al\n" + payload

    found = findings(boiled("a.sh", in_chunks(data, 5010)))

    assert [(each.line, each.column) for each in found] == [(1003 + payload.count(b"\n"), 4)]


@pytest.mark.usefixtures("small")
def test_what_is_not_all_read_or_listed_is_no_pass(monkeypatch):
    with pytest.raises(CannotLookError, match="can't be read to its end"):
        boiled("a.txt", Stream(9000, lambda: [b"a" * 8000]))
    monkeypatch.setattr(large, "_MOST_LITERALS", 5)
    with pytest.raises(CannotLookError, match="too many literals"):
        boiled("a.txt", b"cd /home/maria\n" * 300)


@given(st.lists(st.sampled_from([b"\0", b"\r", b"\n", b"a", b"\xc3", b"\xa9"])), st.integers(1, 5))
def test_chunks_change_no_text(pieces, size):
    data = b"start" + b"".join(pieces)
    assert "".join(sources.streamed_text(in_chunks(data, size), is_binary=False)) == sources.as_text(data)


@pytest.mark.parametrize("size", [1, 7, 30, 99])
def test_chunks_part_no_secret_in_binary_data(size):
    data = b"\1ab\2\n\3" + TOKEN.encode() + b"\4cd"
    assert (
        TOKEN in "".join(sources.streamed_text(in_chunks(data, size), is_binary=True)).split("\n")[1].split()
    )
