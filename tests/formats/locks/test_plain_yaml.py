import random

import pytest

from fleetdeploy.formats.locks.plain_yaml import OutsideSubsetError, any_documents, subset_documents


@pytest.mark.parametrize("name", ["v5.pnpm-lock.yaml", "v9.pnpm-lock.yaml", "berry.yarn.lock"])
def test_what_the_tools_write_takes_the_fast_path(samples, name):
    assert subset_documents(samples[name]) == any_documents(samples[name])


def test_a_long_key_takes_the_fast_path():
    assert subset_documents('a: 1\n? "b, c"\n:\n  d: 2\n') == [{"a": "1", "b, c": {"d": "2"}}]


@pytest.mark.parametrize("text", ["a: &b c", "a: b\n  c", "a: 1\na: 2", "a: [b", 'a: "\\n"', "a: b # c"])
def test_the_rest_is_left_to_a_full_parser(text):
    with pytest.raises(OutsideSubsetError):
        subset_documents(text)


def test_whatever_the_fast_path_accepts_ruamel_reads_alike():
    whole = "a:\n  'b''': {c: d:e, f: [g, \"h\"]}\n"
    whole += "  i:\n    - j k\n    - l: |-\n        m\n      n: -o\n---\np: q#r\n"
    chance, accepted = random.Random(1), 0
    for _ in range(1500):
        at = chance.randrange(len(whole))
        noise = "".join(chance.choices("[]{}'\"\\\n :#-,|?&x", k=chance.randrange(3)))
        text = whole[:at] + noise + whole[at + chance.randrange(3) :]
        try:
            fast = subset_documents(text)
        except OutsideSubsetError:
            continue
        accepted += 1
        assert fast == any_documents(text), text
    assert accepted > 200
