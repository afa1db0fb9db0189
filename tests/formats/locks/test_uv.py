import pytest

from fleetdeploy.errors import FormatError
from fleetdeploy.formats.locks import read_lock

LOCK = """\
version = 1
revision = 3

[[package]]
name = "app"
version = "0.1.0"
source = { editable = "." }
dependencies = [{ name = "member" }, { name = "tool" }]

[package.dev-dependencies]
dev = [{ name = "web-kit" }]

[[package]]
name = "member"
source = { editable = "packages/member" }

[[package]]
name = "tool"
version = "2.0"
source = { git = "https://git.example/tool?branch=main#abc123" }

[[package]]
name = "Web_Kit"
version = "1.4.2"
source = { registry = "https://index.example/simple" }
sdist = { url = "https://files.example/web_kit-1.4.2.tar.gz", hash = "sha256:bb" }
wheels = [{ url = "https://files.example/web_kit-1.4.2-py3-none-any.whl", hash = "sha256:aa" }]
"""


def test_lists_all_but_the_root_project():
    packages = read_lock("uv.lock", LOCK.encode()).packages
    assert [(package.name, package.version, package.origin, package.source) for package in packages] == [
        ("member", None, "path", "packages/member"),
        ("tool", "2.0", "git", "https://git.example/tool"),
        ("web-kit", "1.4.2", "registry", "https://index.example/simple"),
    ]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("", "truncated"),
        ("version = 1\n", "truncated"),
        (LOCK[:-20], "truncated"),
        (LOCK[: LOCK.rindex("[[package]]")], "truncated"),
        (LOCK.replace("version = 1\n", "version = 2\n"), "unknown format version"),
        (LOCK.replace("registry =", "mirror ="), "unknown kind"),
        (LOCK.replace('"2.0"', "2.0"), "`version` is not text"),
        (LOCK.replace("Web_Kit", "https://me:pw@x.example"), "invalid name"),
        ("version = 1\npackage = [1]\n", "not a mapping"),
    ],
    ids=range(9),
)
def test_a_damaged_lock_is_refused(text, reason):
    with pytest.raises(FormatError, match=reason):
        read_lock("uv.lock", text.encode())
