"""Before 3.11.5, Python misplaces the end of `(?:...)*+`, and secrets go unmasked. `(?>...)*+` is sound."""

import re
from pathlib import Path

import fleetdeploy


def possessive_groups(line):
    """Where each group starts that is repeated possessively."""
    opened = []
    for token in re.finditer(r"\\.|\(|\)(?P<possessive>(?:[*+?]|\{[\d,]+\})\+)?", line):
        if token[0] == "(":
            opened.append(token.start())
        elif token[0][0] == ")":
            start = opened.pop() if opened else 0
            if token["possessive"]:
                yield start


def test_a_group_that_is_repeated_possessively_is_atomic():
    files = Path(fleetdeploy.__file__).parent.rglob("*.py")
    lines = [line for file in files for line in file.read_text().splitlines()]
    groups = [line[start:] for line in lines for start in possessive_groups(line)]

    assert groups
    assert [group for group in groups if not group.startswith("(?>")] == []
