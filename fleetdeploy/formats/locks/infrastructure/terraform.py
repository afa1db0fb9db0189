"""Terraform's and OpenTofu's lock, and the modules and providers that their files ask for."""

import re
from collections.abc import Iterator
from dataclasses import field, replace

from fleetdeploy.errors import FormatError
from fleetdeploy.formats.locks import sources
from fleetdeploy.formats.locks.infrastructure import pins
from fleetdeploy.formats.locks.infrastructure.pins import Use
from fleetdeploy.frozen import mutable
from fleetdeploy.model.package import Package
from fleetdeploy.regex import regex

_TOKEN = regex(
    r"""(?:\#|//)[^\n]*|/\*.*?(?:\*/|\Z)|<<-?(\w+)\n(?:.*?\n)??[ \t]*\1(?=\s|\Z)"""
    r"""|"(?>\\.|\$\$\{|[$%]\{(?>"[^"$\n]*"|[^{}]|\{[^{}]*+\})*+\}|[^"\\\n])*+"|[\w.-]+|\S|\n""",
    re.DOTALL,
)


@mutable
class _Block:
    """A block, or an object that is assigned. Of its values, only literal text is kept."""

    route: tuple[str, ...]
    values: dict[str, list[str]] = field(default_factory=dict)

    def text(self, key: str) -> str:
        return next(iter(self.values.get(key, ())), "")


def read_lock(text: str) -> list[Package]:
    blocks, is_whole = _blocks(text)
    if not is_whole:
        raise FormatError("a block is not closed; the file may be truncated")
    packages = []
    for block in (block for block in blocks if len(block.route) == 2 and block.route[0] == "provider"):
        host, _, name = block.route[1].lower().partition("/")
        package = next(pins.pinned(name, block.text("version")), None)
        if not (package and package.version):
            raise FormatError("a provider lacks its name or its version")
        hashes = tuple(("", each) for each in sorted(block.values.get("hashes", ())))
        packages.append(sources.from_registry(replace(package, hashes=hashes), f"https://{host}"))
    if not packages and not re.fullmatch(r"(?:\s*#.*\n)+\s*", text):
        raise FormatError("names no provider; the file may be truncated")
    return packages


def read(text: str) -> list[Package]:
    blocks, is_whole = _blocks(text)
    comments = pins.commented_versions(text)
    uses = [use for block in blocks for use in _uses(block, comments)]
    if not is_whole and re.search(r"\b(?:source|version) *=", text):
        raise FormatError("a block is not closed; the file may be truncated")
    uses += pins.annotated(text, uses)
    known = {package.version for _, package in uses}
    return pins.packages_of([*uses, *(use for use in _versions(blocks) if use[1].version not in known)])


def _versions(blocks: list[_Block]) -> Iterator[Use]:
    """The likes of a database's `engine_version`."""
    for block in blocks:
        for key in block.values:
            if key.endswith("_version") and re.match(r"v?\d", block.text(key)):
                found = pins.pinned("/".join((*block.route[-1:], key)), block.text(key))
                yield from ((".".join(block.route), package) for package in found)


def _uses(block: _Block, comments: dict[str, str]) -> Iterator[Use]:
    source, version = block.text("source"), block.text("version")
    found: list[Package] = []
    match block.route:
        case ("terraform", "required_providers", name):
            found += pins.pinned("/".join((source or f"hashicorp/{name}").lower().split("/")[-2:]), version)
        case ("terraform", "required_providers"):  # as before 0.13
            found += (
                each for key in block.values for each in pins.pinned(f"hashicorp/{key}", block.text(key))
            )
        case ("terraform",):  # Terragrunt's has a source
            found += pins.remote(source, comments)
            if core := block.text("required_version"):
                found += pins.pinned("hashicorp/terraform", core)
        case ("module", _):
            found += pins.pinned(source, version) if version else pins.remote(source, comments)
        case ("resource", "helm_release", _) if version:
            found += pins.pinned(block.text("chart").removeprefix("oci://") or block.route[2], version)
        case ("resource", "docker_image", _):
            found += pins.image(block.text("name"), is_certain=False)
    found += pins.image(block.text("image"), is_certain=False)
    return ((".".join(block.route), package) for package in found)


def _blocks(text: str) -> tuple[list[_Block], bool]:
    """All of them, and whether their braces match."""
    blocks = [_Block(())]
    opened = blocks[:]
    words: list[str] = []
    lists: list[int] = []  # how many blocks were open at each `[`
    for token in (found[0] for found in _TOKEN.finditer(text)):
        in_list = lists[-1:] == [len(opened)]
        if token == "{":
            labels = (word.strip('"') for word in words[:4] if word != "=")
            blocks.append(_Block((*opened[-1].route[:9], *labels)))
            opened, words = [*opened[:99], blocks[-1]], []
        elif token == "}":
            if len(opened) == 1:
                return blocks, False
            opened, words = opened[:-1], []
        elif token == "[":
            lists.append(len(opened))
        elif token == "]":
            del lists[-1:]
        elif token in "\n,":
            words = words if in_list else []
        elif token[0] == '"' and len(words) == 2 and words[1] in "=:":
            opened[-1].values.setdefault(words[0].strip('"'), []).append(token[1:-1])
        elif not token.startswith(("#", "//", "/*")):
            words.append(token)
    return blocks, len(opened) == 1
