from dataclasses import replace

import pytest

from fleetdeploy.errors import FormatError
from fleetdeploy.formats.locks import read_lock
from fleetdeploy.model.package import Package

COMMIT = "0123456789" * 4
HASH_A, HASH_B = "sha256:" + "a" * 64, "sha256:" + "b" * 64


def read(text):
    return [replace(package, line=None) for package in read_lock("requirements.txt", text.encode()).packages]


def read_with(text, files):
    return read_lock("app/requirements.txt", text.encode(), files.get)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("Zope.Interface == 6.0  # why", Package("zope-interface", "6.0")),
        ("odd===1.0-custom", Package("odd", "1.0-custom")),
        ("both>=1,==1.5", Package("both", "1.5")),
        ("bare", Package("bare", None)),
        ("wild==1.*", Package("wild", None, requirement="==1.*")),
        ("ranged>=1, <2", Package("ranged", None, requirement="<2,>=1")),
        ("late==${VERSION}", Package("late", None, requirement="==${VERSION}")),
        ("web[b,A]==1;os_name=='nt'", Package("web", "1", extras=("a", "b"), marker='os_name == "nt"')),
        (
            f"a==1 \\\n --hash={HASH_B} \\\n --hash {HASH_A}",
            Package("a", "1", hashes=(("", HASH_A), ("", HASH_B))),
        ),
        ("# no continuation \\\na==1", Package("a", "1")),
        (
            f"Tool @ git+https://git.example/t.git@{COMMIT}",
            Package("tool", None, origin="git", source="https://git.example/t", commit=COMMIT),
        ),
        (
            "-e git+https://git.example/t.git@main#egg=My_Tool",
            Package("my-tool", None, "@main", "git", "https://git.example/t"),
        ),
        (
            "git+ssh://git@git.example/team/tool.git@fix/one",
            Package("tool", None, "@fix/one", "git", "ssh://git@git.example/team/tool"),
        ),
        ("-e .[dev]", Package(".", None, origin="path", source=".", extras=("dev",))),
        (
            "-e lib ; os_name == 'nt'",
            Package("lib", None, origin="path", source="lib", marker='os_name == "nt"'),
        ),
        ("libs/shared", Package("libs/shared", None, origin="path", source="libs/shared")),
        (
            "./A_b-1.2-py3-none-any.whl",
            Package("a-b", "1.2", origin="path", source="A_b-1.2-py3-none-any.whl"),
        ),
        (
            "https://x.example/a-b-2.tar.gz",
            Package("a-b", "2", origin="url", source="https://x.example/a-b-2.tar.gz"),
        ),
    ],
)
def test_reads_each_form(line, expected):
    assert read(line + "\n") == [expected]


def test_the_index_is_the_source_wherever_it_stands():
    first, local = read("a==1\n./b\n--extra-index-url https://two.example\n-i https://one.example\n--pre\n")
    assert first.source == "https://one.example --extra-index-url https://two.example"
    assert local.source == "b"


def test_includes_are_followed_from_their_own_folder_and_only_once():
    files = {
        "base/all.txt": b"b==2\n-r more.txt\n",
        "base/more.txt": b"c==3\n-r ../app/requirements.txt\n-r all.txt",
    }
    lock = read_with("-i https://one.example/\na==1\n-r..\\base\\all.txt\n", files)
    assert [(package.name, package.line) for package in lock.packages] == [("a", 2), ("b", None), ("c", None)]
    assert {package.source for package in lock.packages} == {"https://one.example"}
    assert lock.unread == ()


def test_a_constraint_pins_what_is_required_and_what_that_may_draw_in():
    lock = read_with("a[x]>=1\n--constraint=pins.txt\n", {"app/pins.txt": b"A==1.5\nb==2\n"})
    assert lock.packages == (Package("a", "1.5", extras=("x",), line=1), Package("b", "2", optional=True))


def test_a_constraints_file_narrows_a_range_and_may_require_more():
    lock = read_with("a>=1\n-c pins.txt\n", {"app/pins.txt": b"a<2\n-r b.txt\n", "app/b.txt": b"b==2\n"})
    assert lock.packages == (Package("a", None, ">=1,<2", line=1), Package("b", "2"))


def test_what_cannot_be_included_is_listed_without_credentials():
    lock = read_with("-r gone.txt\n-c https://me:a/hunter2@files.example/pins.txt?key=hunter2\n", {})
    assert (lock.packages, lock.unread) == ((), ("app/gone.txt", "https://files.example/pins.txt"))


def test_a_fault_in_an_included_file_is_traced():
    with pytest.raises(FormatError, match="line 2: in the file included here, line 1: unresolved merge"):
        read_with("a==1\n-r base.txt\n", {"app/base.txt": b"<<<<<<< HEAD\n"})


def test_a_file_of_comments_lists_nothing():
    assert read("# nothing yet\n") == []


@pytest.mark.parametrize("prefix", ["", "-e ", "git+", "-e git+"])
@pytest.mark.parametrize(
    "url",
    [
        "https://me:hunter2@git.example/tool.git",
        "https://hunter2@git.example",
        "https://git.example/tool.zip?token=hunter2",
        "https://git.example/hunter2/tool.zip",
        "https://me:a/hunter2@git.example/tool",
        "https://me:hunter2#a@git.example/tool",
        "https://a/hunter2@git.example/tool.git",
    ],
)
def test_a_name_holds_no_credential(prefix, url):
    (package,) = read(prefix + url)
    assert "hunter2" not in package.name


@pytest.mark.parametrize(
    "line",
    [
        "b==",
        "b===",
        "b==1 \\",
        f"b==1 --hash={HASH_A[:-1]}",
        "b==1 --ha",
        "-r",
        "-r 'open",
        "b @",
        "Some prose.",
    ],
)
def test_a_broken_line_is_named(line):
    with pytest.raises(FormatError) as raised:
        read(f"a==1\n{line}\n")
    assert raised.value.line == 2
