"""Before 3.11.5, Python misplaces the end of `(?:...)*+`, and secrets go unmasked. `(?>...)*+` is sound."""

import importlib
import pkgutil
import re
from pathlib import Path

import fleetdeploy
from fleetdeploy.regex import regex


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


def test_every_expression_that_waits_for_its_first_use_compiles():
    names = {each.name for each in pkgutil.walk_packages(fleetdeploy.__path__, "fleetdeploy.")}
    modules = map(importlib.import_module, names - {"fleetdeploy.__main__"})
    deferred = [each for module in modules for each in vars(module).values() if type(each) is type(regex(""))]

    assert len(deferred) > 200
    assert all(each.groups >= 0 for each in deferred)
