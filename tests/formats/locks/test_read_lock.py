import random

import pytest

from fleetdeploy.errors import FormatError
from fleetdeploy.formats.locks import is_lock_name, read_lock

SAMPLES = {
    "requirements.txt": (
        "-i https://me:hunter2@index.example\nkit[a]==1.0 ; os_name == 'nt'\n"
        "-e git+https://me:hunter2@git.example/t.git@v1#egg=t\n-r more.txt\n"
    ),
    "uv.lock": (
        'version = 1\n[[package]]\nname = "kit"\nversion = "1.0"\n'
        'source = { registry = "https://me:hunter2@index.example" }\nwheels = [{ hash = "sha256:aa" }]\n'
    ),
    "npm-shrinkwrap.json": (
        '{"lockfileVersion": 3,\n"packages": {"node_modules/kit": {"version": "1.0",\n'
        '"resolved": "https://me:hunter2@registry.example/kit/-/kit-1.0.tgz"}}}\n'
    ),
}
each_format = pytest.mark.parametrize("name", SAMPLES)


@pytest.mark.parametrize(
    "name", [*SAMPLES, "requirements-dev.txt", "test_requirements.txt", "requirements.lock"]
)
def test_conventional_names_are_found(name):
    assert is_lock_name(name)


@pytest.mark.parametrize(
    "name",
    ["notes.txt", "system-requirements.txt", "requirements-notes.txt", "requirements.md", "uv.lock.bak"],
)
def test_prose_is_not_taken_for_a_lock(name):
    assert not is_lock_name(name)


@pytest.mark.parametrize("path", ["requirements/base.txt", "app/dev.in"])
def test_a_named_text_file_is_read_as_requirements(path):
    assert [package.name for package in read_lock(path, b"kit==1\n")] == ["kit"]


@pytest.mark.parametrize("path", ["Cargo.lock", ""])
def test_an_unsupported_name_lists_the_supported(path):
    with pytest.raises(FormatError, match=r"\*\.txt.*uv\.lock.*package-lock\.json"):
        read_lock(path, b"")


@each_format
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(name, encoding):
    saved = SAMPLES[name].replace("\n", "\r\n").encode(encoding)
    assert read_lock(name, saved) == read_lock(name, SAMPLES[name].encode())


@each_format
def test_a_merge_conflict_is_named(name):
    with pytest.raises(FormatError, match="line 2: unresolved merge conflict"):
        read_lock(name, SAMPLES[name].replace("\n", "\n<<<<<<< HEAD\n", 1).encode())


@pytest.mark.parametrize(("name", "start"), [("uv.lock", b"a = "), ("package-lock.json", b"")])
@pytest.mark.parametrize("filler", [b"[", b"9"])
def test_what_overwhelms_a_parser_is_a_format_error(name, start, filler):
    with pytest.raises(FormatError):
        read_lock(name, start + filler * 100_000)


@each_format
@pytest.mark.filterwarnings("ignore:.*invalid escape sequence")  # packaging evaluates a marker's strings
def test_damage_gives_packages_or_an_error_that_quotes_nothing(name):
    chance = random.Random(1)
    for _ in range(1500):
        data = bytearray(SAMPLES[name].encode())
        at = chance.randrange(len(data))
        data[at : at + chance.randrange(4)] = chance.choices(
            b"[]{}\"'\\\n =;#-,0\0\xff", k=chance.randrange(3)
        )
        try:
            said = " ".join(package.name for package in read_lock(name, bytes(data)))
        except FormatError as error:
            said = str(error)
        assert "hunter2" not in said, data
