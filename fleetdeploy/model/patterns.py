"""The two kinds of pattern: gitignore for paths, and `*` for everything else."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from fnmatch import fnmatchcase, translate
from functools import cached_property, lru_cache
from itertools import count

from fleetdeploy.frozen import frozen
from fleetdeploy.model import paths

# pathspec's expressions end at a line break, which a file's name may hold.
_LINE_BREAK_STAND_IN = "\ue00a"
_CALLS_WORTH_A_FILTER = 200


def text_matches(pattern: str, text: str) -> bool:
    return fnmatchcase(text, re.sub(r"[?\[]", r"[\g<0>]", pattern))


def escape_path(path: str) -> str:
    """A pattern for this path alone."""
    return re.sub(r"[\\\[\]*?]|^[!#]| $", r"\\\g<0>", path)


@lru_cache(maxsize=4096)
def _expression(glob: str) -> re.Pattern[str]:
    """Raises ValueError."""
    from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern  # slow to import

    # pathspec lets a final `*` or `**` match the folder above, or any depth; `?*` is exactly one name.
    exact = re.sub(r"(?<![^/])\*$", "?*", re.sub(r"(?<![^/])\*\*$", "**/*", glob))
    exact = re.sub(r"^[#!]", r"\\\g<0>", exact).replace("\n", _LINE_BREAK_STAND_IN)
    with suppress(ValueError, re.error):
        if expression := GitIgnoreSpecPattern.pattern_to_regex(exact)[0]:
            return re.compile(expression)
    raise ValueError("a `[` is not closed, or it ends in a backslash")


@frozen
class PathPattern:
    glob: str  # an absolute path's pattern if anchored
    anchored: bool
    negated: bool
    folders_only: bool
    needed: str  # a text that every match holds, which spares compiling most expressions

    @property
    def last_name(self) -> str:
        return self.glob.rpartition("/")[2]

    def hits(self, path: str, is_folder: bool) -> bool:
        """Whether the pattern names this very entry, rather than a folder above it."""
        if (self.folders_only and not is_folder) or self.needed not in path:
            return False
        subject = path[1:] if "/" in self.glob else path.rpartition("/")[2]
        return bool(_expression(self.glob).fullmatch(subject.replace("\n", _LINE_BREAK_STAND_IN)))


@lru_cache(maxsize=4096)
def compile_pattern(text: str, home: str) -> PathPattern:
    """Raises ValueError for a pattern that could never match."""
    negated = text.startswith("!")
    glob = re.sub(r"(?<!\\) +$", "", text.removeprefix("!"))
    folders_only = glob.endswith("/")
    glob = glob.rstrip("/")
    if not glob:
        raise ValueError("it is empty")
    in_home = paths.after_home(glob)
    anchored = in_home is not None or glob == "." or ("/" in glob and not glob.startswith("**/"))
    if anchored:
        relative = glob if in_home is None else in_home
        glob = paths.normal(relative if relative.startswith("/") else f"{escape_path(home)}/{relative}")
    is_plain = not re.search(r"[\[\\]", glob)
    if not (is_plain and glob.strip("/").strip()):
        _expression(glob)
    needed = max(re.split(r"[*?/\s]", glob), key=len) if is_plain else ""
    return PathPattern(glob, anchored, negated, folders_only, needed)


@lru_cache(maxsize=256)
def _any_of(names: tuple[str, ...]) -> Callable[[str], object] | None:
    if any(re.search(r"[\[\]\\]", name) for name in names):
        return bool
    return re.compile("|".join(map(translate, names))).match if names else None


class PathPatterns:
    """A gitignore list whose relative patterns start at the agent's home. All paths are absolute."""

    def __init__(self, texts: Iterable[str], home: str) -> None:
        self._home = home
        self.patterns = [compile_pattern(text, home) for text in texts]
        self._folders: dict[str, bool] = {}  # whether each is matched
        self._calls = count()

    def hits(self, path: str, is_folder: bool, *, anchored_only: bool = False) -> bool:
        """Whether the entry itself is matched. The last pattern that names it decides."""
        for pattern in reversed(self.patterns):
            if (
                pattern.needed in path
                and (pattern.anchored or not anchored_only)
                and pattern.hits(path, is_folder)
            ):
                return not pattern.negated
        return False

    def name_filter(self) -> Callable[[str], object] | None:
        """A quick test of a file's name that `hits` can't be true without. None if no file can be hit."""
        return _any_of(
            tuple(each.last_name for each in self.patterns if not (each.negated or each.folders_only))
        )

    @cached_property
    def _name_filter(self) -> Callable[[str], object] | None:
        return self.name_filter()

    def matches(self, path: str, is_folder: bool = False) -> bool:
        """Whether the entry or a folder above it is matched. `data` doesn't match a home of /opt/data."""
        may_hit = (
            is_folder
            or next(self._calls) < _CALLS_WORTH_A_FILTER
            or (self._name_filter and self._name_filter(paths.name(path)))
        )
        if may_hit and self.hits(path, is_folder, anchored_only=paths.is_within(self._home, path)):
            return True
        if (parent := path[: path.rfind("/") + 1] if path.strip("/") else "") not in self._folders:
            self._folders[parent] = any(
                self.hits(folder, True, anchored_only=paths.is_within(self._home, folder))
                for folder in paths.ancestors(path)
            )
        return self._folders[parent]

    def nearest(self, path: str, is_folder: bool) -> PathPattern | None:
        """The last pattern that names the entry, or else the nearest folder above it."""
        for entry, folder in [(path, is_folder), *((folder, True) for folder in paths.ancestors(path))]:
            for pattern in reversed(self.patterns):
                if (pattern.anchored or not paths.is_within(self._home, entry)) and pattern.hits(
                    entry, folder
                ):
                    return pattern
        return None

    def matches_below(self, root: str, path: str, is_folder: bool) -> bool:
        """As `matches`, for a walk that starts at `root`: that and the folders above it don't count."""
        entries = [(path, is_folder), *((folder, True) for folder in paths.ancestors(path))]
        return any(self.hits(entry, folder) for entry, folder in entries if paths.is_under(entry, root))
