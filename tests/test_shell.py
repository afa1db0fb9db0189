import subprocess

from hypothesis import example, given, settings
from hypothesis import strategies as st

from fleetdeploy import shell
from fleetdeploy.text import from_bytes, printable


@settings(max_examples=40)
@given(st.binary(max_size=60))
@example(bytes(range(256)) * 200)
@example(b"-" * 40_000)
@example(b"-n %s \\c '")
def test_emit_prints_exactly_its_bytes(data):
    assert subprocess.run(["sh"], input=shell.emit(data).encode(), capture_output=True).stdout == data


def test_printable_disarms_control_and_direction_characters():
    assert printable(from_bytes(b"a\x1b[2J\r\n\xff") + "\u202e é") == "a\\x1b[2J\\r\\n\\xff\\u202e é"
