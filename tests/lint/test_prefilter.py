"""What the prefilter keeps from semgrep, semgrep would have found nothing in."""

import random
import re

from fleetdeploy.lint import prefilter, semgrep
from fleetdeploy.resources import bundled

RULES = bundled("lint_rules")
GLUE = [*" \t=:/\\\"'@.-_,(", "", ": ", '="', " -", "\n"]


def variants(rule, chance):
    """Its failing lines, with parts cut off, left out, or swapped for the words of the rule itself."""
    words = re.findall(r"[A-Za-z_]{2,}", (RULES / f"{rule}.yaml").read_text())
    lines = (RULES / f"{rule}.fail.txt").read_text().splitlines()
    yield from lines
    for _ in range(300):
        parts = re.findall(r"[A-Za-z]+|\d+|.", chance.choice(lines))
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(parts))
            parts[at] = chance.choice([*chance.sample(words, 3), chance.choice(GLUE), parts[at].swapcase()])
        yield "".join(parts[chance.choice([0, chance.randrange(len(parts))]) :])


def test_each_rule_matches_only_what_holds_one_of_its_needs():
    rules, chance = sorted(file.stem for file in RULES.glob("*.yaml")), random.Random(19)
    texts = ["\n;;\n".join(variants(rule, chance)) for rule in rules]

    matches = semgrep.search([semgrep.NamedText(*each) for each in zip(rules, texts, strict=True)])

    matched = set()
    for text, found in zip(texts, matches, strict=True):
        data = b"\n;;\n" + text.encode() + b"\n;;\n"
        for match in found:
            start, end = data.rfind(b"\n;;\n", 0, match.start + 4), data.find(b"\n;;\n", match.end + 3)
            matched.add((match.rule, data[start + 4 : end].decode()))
    assert {rule for rule, _ in matched} == set(rules) == set(prefilter.NEEDS)
    missed = [
        (rule, text)
        for rule, text in matched
        if not any(re.search(need, text.casefold()) for need in prefilter.NEEDS[rule])
    ]
    assert missed == []


def test_plain_text_is_kept_from_semgrep():
    assert not prefilter.may_match('#!/bin/sh\nset -eu\nrsync -a "$HOME/notes/" backup.example:notes/\n')
    assert not prefilter.may_match("cd /home/maria", only_secrets=True)
