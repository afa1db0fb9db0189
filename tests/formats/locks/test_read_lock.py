import random
import re
from pathlib import Path

import pytest

from fleetdeploy.errors import FormatError
from fleetdeploy.formats.locks import is_lock_name, lock_paths, read_lock

NAMES = sorted(file.stem for file in Path(__file__).with_name("samples").glob("*.sample"))
each_format = pytest.mark.parametrize("name", NAMES)


@pytest.mark.parametrize(
    "name",
    [
        "go.mod",
        "gems.locked",
        "requirements/prod.txt",
        "pylock.dev.toml",
        "npm-shrinkwrap.json",
        "requirements-dev.txt",
        "test_requirements.txt",
        "requirements.lock",
    ],
)
def test_conventional_names_are_found(name):
    assert lock_paths([f"app/{name}", "app/other.lock"]) == [f"app/{name}"]


@pytest.mark.parametrize(
    "name",
    [
        "notes.txt",
        "system-requirements.txt",
        "requirements-notes.txt",
        "requirements.md",
        "uv.lock.bak",
        "old.uv.lock",
    ],
)
def test_prose_is_not_taken_for_a_lock(name):
    assert not is_lock_name(name)


@pytest.mark.parametrize("path", ["requirements/base.txt", "app/dev.in"])
def test_a_named_text_file_is_read_as_requirements(path):
    assert [package.name for package in read_lock(path, b"kit==1\n").packages] == ["kit"]


@pytest.mark.parametrize("path", ["mix.lock", ""])
def test_an_unsupported_name_lists_the_supported(path):
    with pytest.raises(FormatError, match=r"uv\.lock.*package-lock\.json.*\*\.txt"):
        read_lock(path, b"")


@each_format
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(samples, name, encoding):
    saved = samples[name].replace("\n", "\r\n").encode(encoding)
    assert read_lock(name, saved) == read_lock(name, samples[name].encode())


@each_format
def test_a_merge_conflict_is_named(samples, name):
    with pytest.raises(FormatError, match="line 2: unresolved merge conflict"):
        read_lock(name, samples[name].replace("\n", "\n<<<<<<< HEAD\n", 1).encode())


@pytest.mark.parametrize(("name", "start"), [("uv.lock", b"a = "), ("package-lock.json", b"")])
@pytest.mark.parametrize("filler", [b"[", b"9"])
def test_what_overwhelms_a_parser_is_a_format_error(name, start, filler):
    with pytest.raises(FormatError):
        read_lock(name, start + filler * 100_000)


@pytest.mark.parametrize(
    ("path", "sample", "ecosystem"),
    [("a-npm-shrinkwrap.json", "package-lock.json", "npm"), ("web/dev.in", "requirements.txt", "python")],
)
def test_a_format_goes_by_its_conventional_name(samples, path, sample, ecosystem):
    lock = read_lock(path, samples[sample].encode())
    assert (lock.format, lock.ecosystem) == (sample, ecosystem)


@pytest.mark.parametrize("name", [name for name in NAMES if name != "requirements.txt"])
def test_an_empty_file_is_not_zero_packages(name):
    with pytest.raises(FormatError):
        read_lock(name, b"")


def everything_shown(name, data):
    try:
        return " ".join(package.name for package in read_lock(name, data).packages)
    except FormatError as error:
        return str(error)


@each_format
@pytest.mark.filterwarnings("ignore:.*invalid escape sequence")  # packaging evaluates a marker's strings
def test_damage_gives_packages_or_an_error_that_quotes_nothing(samples, name):
    chance = random.Random(1)
    for _ in range(200):
        data = bytearray(samples[name].encode())
        at = chance.randrange(len(data))
        noise = chance.choices(b"[]{}()\"'\\\n =:;#@/-,0\0\xff", k=chance.randrange(3))
        data[at : at + chance.randrange(4)] = noise
        assert "hunter2" not in everything_shown(name, bytes(data)), data


@each_format
def test_a_value_of_another_type_gives_packages_or_an_error(samples, name):
    text, chance = samples[name], random.Random(1)
    values = list(re.finditer(r""""[^"\n]*"|\[[^\[\]]*\]|\{[^{}]*\}|(?<= )[^\s"]+$""", text, re.MULTILINE))
    for _ in range(100):
        value = chance.choice(values)
        other = chance.choice(["[]", "{}", "[[]]", "[{}]", "1", "null", "true", '""', '"a://hunter2@b"'])
        changed = text[: value.start()] + other + text[value.end() :]
        assert "a://" not in everything_shown(name, changed.encode()), changed
