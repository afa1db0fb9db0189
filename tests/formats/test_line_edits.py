import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleetdeploy.formats.line_edits import without_edit


def text(lines):
    return "".join(f"{line}\n" for line in lines)


@pytest.mark.parametrize(
    ("before", "after", "now", "undone"),
    [
        ("a", "ab", "xaby", "xay"),
        ("abc", "ac", "axc", "abxc"),
        ("abc", "aBc", "aBcd", "abcd"),
        ("a", "ab", "ax", "ax"),
        ("abc", "aBc", "abcd", "abcd"),
        ("", "ab", "abx", "x"),
        ("abc", "aBc", "aXc", None),
        ("a", "abc", "ab", None),
    ],
)
def test_an_edit_is_taken_out_and_other_lines_stay(before, after, now, undone):
    assert without_edit(text(now), text(before), text(after)) == (undone and text(undone))


@given(*[st.lists(st.sampled_from("abcdef"), unique=True)] * 2, st.lists(st.integers(0, 6), max_size=3))
def test_no_line_of_someone_elses_is_dropped(before, after, places):
    now = list(after)
    for number, place in enumerate(places):
        now.insert(place, f"other {number}")

    undone = without_edit(text(now), text(before), text(after))

    assert undone is None or sorted(undone.splitlines()) == sorted({*now} - {*after} | {*before})
