import pytest

from fleetdeploy.errors import FormatError
from fleetdeploy.formats.locks import read_lock
from fleetdeploy.model.package import Package

COMMIT = "0123456789" * 4
HASH_A, HASH_B = "sha256:" + "a" * 64, "sha256:" + "b" * 64


def read(text):
    return read_lock("requirements.txt", text.encode())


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
        (f"a==1 \\\n --hash={HASH_B} \\\n --hash {HASH_A}", Package("a", "1", hashes=(HASH_A, HASH_B))),
        ("# no continuation \\\na==1", Package("a", "1")),
        (
            f"Tool @ git+https://git.example/t.git@{COMMIT}",
            Package("tool", None, source="git+https://git.example/t.git", commit=COMMIT),
        ),
        (
            "-e git+https://git.example/t.git@main#egg=My_Tool",
            Package("my-tool", None, source="git+https://git.example/t.git@main#egg=My_Tool"),
        ),
        (
            "git+ssh://git@git.example/team/tool.git@fix/one",
            Package("tool", None, source="git+ssh://git@git.example/team/tool.git@fix/one"),
        ),
        ("-e .[dev]", Package(".", None, source=".", extras=("dev",))),
        ("-e lib ; os_name == 'nt'", Package("lib", None, source="lib", marker='os_name == "nt"')),
        ("libs/shared", Package("libs/shared", None, source="libs/shared")),
        ("./A_b-1.2-py3-none-any.whl", Package("a-b", "1.2", source="./A_b-1.2-py3-none-any.whl")),
        ("https://x.example/a-b-2.tar.gz", Package("a-b", "2", source="https://x.example/a-b-2.tar.gz")),
        ("-r base.txt", Package("-r base.txt", None, source="base.txt")),
        ("-r..\\base.txt", Package("-r ..\\base.txt", None, source="..\\base.txt")),
        ("--constraint=pins.txt", Package("-c pins.txt", None, source="pins.txt")),
    ],
)
def test_reads_each_form(line, expected):
    assert read(line + "\n") == [expected]


def test_the_index_is_the_source_wherever_it_stands():
    first, local = read("a==1\n./b\n--extra-index-url https://two.example\n-i https://one.example\n--pre\n")
    assert first.source == "https://one.example --extra-index-url https://two.example"
    assert local.source == "./b"


def test_an_index_that_only_an_include_uses_is_kept():
    assert read("-i https://one.example\n-r base.txt\n")[1].source == "https://one.example"


def test_a_file_of_comments_lists_nothing():
    assert read("# nothing yet\n") == []


@pytest.mark.parametrize("prefix", ["", "-e ", "-r ", "git+", "-e git+"])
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
    assert "hunter2" in package.source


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
