"""Orders the tags of images, actions, charts and their like, which follow custom and no standard."""

import re
import zlib

from fleetdeploy.regex import regex

ECOSYSTEMS = ("container", "actions", "ansible", "terraform", "helm", "nix", "tool")

Order = tuple[tuple[int, ...], int, tuple[int, ...]]

_COMMIT = r"(?=\d*[a-f])[0-9a-f]{7,64}(?![0-9a-z])"
_NO_VERSION = regex(rf"(?:[a-z]+[-_])*g?{_COMMIT}|(?:sha\d*|git|commit)[-:].*|\d{{15,}}")
_TAG = regex(
    r"(?:~>?|\^)?(?P<prefix>\D*?)v?(?:"
    r"(?P<year>20\d\d)(?P<dash>-?)(?P<month>0\d|1[0-2])(?P=dash)(?P<day>[0-3]\d)"
    r"|(?P<release>\d{1,30}(?:\.\d{1,30})*))(?P<rest>.*)"
)
_EMPTY_WORDS = regex(r"\b(?:version|release|ver|rel)\b|[^a-z<>]")
# Of Debian and Ubuntu.
_CODENAME = regex(
    r"\b(?:jessie|stretch|buster|bullseye|bookworm|trixie|forky|duke|sid"
    r"|xenial|bionic|focal|jammy|noble|oracular|plucky|questing|resolute)\b"
)
_STAGES = {"dev": 0, "alpha": 1, "a": 1, "beta": 2, "b": 2, "pre": 3, "preview": 3, "rc": 3}
_RELEASED = 4


def parse(text: str) -> tuple[Order, tuple[int, ...]] | None:
    """Its order, and its release after an epoch. None for the likes of `latest`, `main` and a commit."""
    text = text.lower()
    tag = None if _NO_VERSION.fullmatch(text) else _TAG.fullmatch(text)
    if not tag:
        return None
    written = tag["release"].split(".") if tag["release"] else tag.group("year", "month", "day")
    release = (*map(int, written), 0, 0)[: max(len(written), 3)]
    # A variant, such as `-alpine3.20` or `-ls31`, counts by its numbers alone.
    rest = re.sub(rf"(?<![0-9a-z])g?{_COMMIT}", "", tag["rest"])
    stage = re.match(r"[-._]?([a-z]+)", rest)
    build = tuple(int(digits[:30]) for digits in re.findall(r"\d+", rest))
    # `bookworm-20250101` to `trixie-20250201` is another line of releases, as another epoch is.
    # So is `~> 5.1` to `>= 5.1`, and `3.11-bullseye` to `3.11-bookworm`.
    epoch = zlib.crc32("".join([_EMPTY_WORDS.sub("", tag["prefix"]), *_CODENAME.findall(rest)]).encode())
    numbers = (*release, 0, 0, 0, 0, 0)[:8]
    return (numbers, _STAGES.get(stage[1], _RELEASED) if stage else _RELEASED, build), (epoch, *release)
