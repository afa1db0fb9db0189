"""From a reference as people write it to a package. What is no reference gives nothing."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from fleetdeploy.formats.locks import sources
from fleetdeploy.model.package import Package
from fleetdeploy.regex import regex

Use = tuple[str, Package]  # who in the file uses it: a service, a stage, a job

VARIABLE = r"\w+_(?:version|tag)"  # the name of one of Ansible's that is a pin
# Its value. That is shown, and `tok_9Zq7...` may be a secret, so only numbers may follow a word.
VERSION = (
    r"v?\d[\w.+-]*"
    r"|(?:(?:latest|stable|main|master)(?:-\w{1,12})?|[A-Za-z]{1,12}[_-]v?\d{1,8}(?:[._-]\d{1,8})*(?:-[a-z]+\d?)?)"
    r"(?![\w.+-])"
)
_VARIABLE = r"\$\{[\w.]+\}|\$\w+"
# Names are shown unmasked, so none may hold a login.
_NAME = regex(rf"(?:[\w./+-]|:\d+/|{_VARIABLE}){{1,255}}+", re.ASCII)
_IMAGE = regex(
    rf"(?P<name>{_NAME.pattern})(?::(?P<tag>(?:[\w.+-]|{_VARIABLE}){{1,128}}+))?"
    rf"(?:@(?:sha\d+:(?P<digest>[0-9a-f]+)|{_VARIABLE}))?",
    re.ASCII,
)
_DOCKER_HUB = regex(r"^library/")
_SUBSTITUTION = regex(r"\$\{(\w+)(?::?([-?+])([^${}]*))?\}|\$(\w+)")
# A range with one bound, such as `~> 5.1` or `5.x`, is ordered by that bound, as the tag `5.1` is.
_ONE_BOUND = regex(r"(?:=+ ?)?((?:(?:~>?|\^|[<>]=?) ?)?\w[\w./+*:-]{0,127})", re.ASCII)
_COMMIT = regex(r"[0-9a-f]{40}|[0-9a-f]{64}")
_COMMENTED = regex(r"""\b([0-9a-f]{40})["']?[ \t]+(?:#|//)(.*)""")
_COMMENTED_VERSION = regex(r"(?:^|[\s=@])((?:[\w-]+[/-])?v?\d[\w.+-]*)(?=\s|$)|^\s*([\w./-]+)\s*$")
# A key with its value, or an address alone.
_SETTING = (
    r"""(?:[ \t-]*+(?=["']?\w+://)|[^\n#=:]*?(?P<key>[\w.-]++)["']?[ \t]*[=:][ \t]*(?:&\S+ )?)"""
    r"""["']?(?P<value>[^\s"']+)"""
)
_IN_ADDRESS = [
    regex(r"(?<=[/=])(?:v?\d+(?:\.\d+)*(?:-(?:alpha|beta|rc)[.\d]*)?|[0-9a-f]{40})(?=[/&]|$)"),
    regex(r"(?<=[/=_@-])v?\d+(?:\.\d+)+"),
]
_NOTE = r"(?:#|//) ?renovate:(?P<note>.*)"
_ANNOTATED = [
    regex(rf"(?m)^[ \t-]*{_NOTE}\n{_SETTING}"),
    regex(rf"(?m)^{_SETTING}[\"',]*[ \t]+{_NOTE}"),
]
_NOTED_NAME = regex(r"""\b(?:depName|packageName|image|chart|docker|github-\w+)=["']?([^\s"']+)""")


def substituted(text: str, values: Mapping[str, str]) -> str:
    """As the shell would. A variable with neither a value nor a default stays."""

    def one(found: re.Match[str]) -> str:
        name = found[1] or found[4]
        if found[2] == "+":
            return found[3] if values.get(name) else ""
        return values.get(name) or (found[3] if found[2] == "-" else values.get(name, f"${{{name}}}"))

    for _ in range(3):  # a default may hold another
        text = _SUBSTITUTION.sub(one, text[:1000])
    return text


def pinned(name: str, version: str, commit: str | None = None) -> Iterator[Package]:
    if _NAME.fullmatch(name):
        exact = _ONE_BOUND.fullmatch(version.strip())
        wanted = None if exact else version.strip() or None
        yield Package(name, exact and exact[1], wanted, commit=commit, direct=True)


def image(written: str, *, is_certain: bool = True) -> Iterator[Package]:
    """Where the word may mean a picture, it takes a tag or a digest."""
    found = _IMAGE.fullmatch(substituted(written.strip(), {}))
    if not found or not (is_certain or found["tag"] or found["digest"]):
        return
    tag, digest = found["tag"], found["digest"]
    is_named = re.search(r"\w", re.sub(_VARIABLE, "", found["name"]))
    if digest or (tag and (is_named or "$" not in tag)) or "$" not in found["name"]:
        # With a digest alone, nothing tells how far it moved.
        version = tag or (f"sha256:{digest[:12]}" if digest else "latest")
        yield from pinned(_DOCKER_HUB.sub("", found["name"]), version, digest)


def commented_versions(text: str) -> dict[str, str]:
    """What the comment after a commit says that it is, as in `# v4.1.0`."""
    told = {}
    for commit, comment in _COMMENTED.findall(text):
        # Of several, a bot keeps the most exact one up to date.
        if words := ["".join(found) for found in _COMMENTED_VERSION.findall(comment)]:
            told[commit] = max(words, key=lambda word: word.count("."))
    return told


def at_revision(name: str, revision: str, comments: Mapping[str, str]) -> Iterator[Package]:
    commit = revision if _COMMIT.fullmatch(revision) else None
    return pinned(name, comments.get(revision, revision), commit)


def repository(url: str, revision: str, comments: Mapping[str, str]) -> Iterator[Package]:
    """Named by its address, less the scheme and the login."""
    address = sources.from_repository(Package("", None), url, None).source or ""
    name = re.sub(r"\.git(?=/)", "", re.sub(r"^.*@|^\w+://", "", address)).replace("//", "/")
    return at_revision(name, revision, comments)


def remote(url: str, comments: Mapping[str, str]) -> Iterator[Package]:
    """An address with `?ref=`, as kustomize and Terraform take, or with a release among its folders."""
    url = url.removeprefix("git::")
    if ref := re.search(r"[?&](?:ref|version|tag)=([^&]+)", url):
        yield from repository(url, ref[1], comments)
    elif release := re.fullmatch(r"(https?://[^/]+/.*?)/(v?\d+\.\d[\w.+-]*|[0-9a-f]{40})(/.*)", url):
        yield from repository(
            release[1] + release[3].replace(release[2].lstrip("v"), ""), release[2], comments
        )


def annotated(text: str, known: Iterable[Use]) -> Iterator[Use]:
    """The values under or before a `# renovate: depName=NAME`, unless they are read already."""
    read = {(package.name, package.version) for _, package in known}
    for found in (each for pattern in _ANNOTATED if "renovate:" in text for each in pattern.finditer(text)):
        value, _, digest = found["value"].partition("@sha256:")
        named, version = _NOTED_NAME.search(found["note"]), value.rpartition(":")[2]
        name = _DOCKER_HUB.sub("", named[1]) if named else found["key"] or "url"
        if "://" in value:
            place = value.partition("://")[2].partition("/")[2]
            version = next((told[-1] for each in _IN_ADDRESS if (told := each.findall(f"/{place}"))), "")
        is_read = any(
            version == each and (not named or name.endswith(other.rpartition("/")[2]) or f"/{name}/" in other)
            for other, each in read
        )
        if version and not is_read and "@" not in version:
            yield from (("", package) for package in pinned(name, version, digest or None))


def packages_of(uses: Iterable[Use]) -> list[Package]:
    """Each is followed by itself, so a user's second use of one name is told from its first."""
    seen: Counter[tuple[str, str]] = Counter()
    packages = []
    for user, package in uses:
        seen[user, package.name] += 1
        count = seen[user, package.name]
        packages.append(replace(package, projects=((user or ".") + (f" #{count}" if count > 1 else ""),)))
    return packages
